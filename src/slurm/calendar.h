#pragma once

#include "protocol/views.h"

namespace gl::slurm {

/// The cluster's reservations, as far as the caller may see them.
Result<protocol::Calendar> calendar();

}  // namespace gl::slurm
