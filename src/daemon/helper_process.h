#pragma once

#include <string>

#include "core/error.h"
#include "daemon/loop.h"
#include "os/socket.h"

namespace gl::daemon {

/// Starts one of our helper programs with a socket as its standard input, and reaps it when it
/// exits. Returns the other end of that socket.
Result<os::Fd> start_helper(Loop& loop, std::string_view name, const Strings& environment,
                            os::Framing framing);

}  // namespace gl::daemon
