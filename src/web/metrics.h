#pragma once

#include "protocol/views.h"

namespace gl::web {

/// Prometheus's text format. The labels are GPUs and states alone, so their number is bounded.
std::string metrics_text(const Result<protocol::Overview>& overview);

}  // namespace gl::web
