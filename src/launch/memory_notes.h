#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gl::launch {

/// How many processes the kernel has killed for memory since boot.
uint64_t count_oom_kills();

/// Says that a failed job ran out of GPU or host memory, if the end of its output or its exit
/// status shows that; otherwise empty.
std::string memory_note(std::string_view output, int exit_status, bool kernel_killed_some);

/// Removes from a job's reason the note that it probably ran out of host memory, for a caller that
/// can ask the kernel. A supervisor reports its reason as one text, which has the note as a clause.
void drop_host_memory_guess(std::string& reason);

}  // namespace gl::launch
