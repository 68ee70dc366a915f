#pragma once

#include "os/fd.h"

namespace gl::slurm {

/// Answers one client in the daemon's protocol, until it hangs up.
void serve(const os::Fd& client);

}  // namespace gl::slurm
