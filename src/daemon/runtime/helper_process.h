#pragma once

#include <string>

#include "base/error.h"
#include "daemon/runtime/loop.h"
#include "model/job.h"
#include "os/socket.h"

namespace gl::daemon {

struct Helper {
  os::Fd socket;
  ProcessId process;
};

/// Starts one of our helper programs with a socket as its standard input, and reaps it when it
/// exits.
Result<Helper> start_helper(Loop& loop, std::string_view name, const Strings& environment,
                            os::Framing framing);

}  // namespace gl::daemon
