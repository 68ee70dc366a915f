#pragma once

#include <optional>

namespace gl::os {

/// What a shell reports for this status from `waitpid`: the exit code, or 128 plus the signal.
int shell_status(int wait_status);

/// The exit status, as a shell reports it, of a process that has ended and is not yet reaped.
/// Nothing if it is not such a process, or the caller may not know.
std::optional<int> exit_status_of_zombie(int pid);

}  // namespace gl::os
