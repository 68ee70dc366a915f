#pragma once

#include <optional>

namespace gl::os {

/// The exit status, as a shell reports it, of a process that has ended and is not yet reaped.
/// Nothing if it is not such a process, or the caller may not know.
std::optional<int> exit_status_of_zombie(int pid);

}  // namespace gl::os
