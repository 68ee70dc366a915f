#pragma once

#include "client/endpoint.h"
#include "os/fd.h"

namespace gl::cli {

/// Starts the caller's own daemon, unless another command has just done so, and connects to it.
Result<os::Fd> start_personal_daemon(const Endpoint& endpoint);

}  // namespace gl::cli
