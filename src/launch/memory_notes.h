#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gl::launch {

constexpr std::string_view kGuessOfHostMemory =
    "it probably ran out of host memory, as the kernel killed a process for that meanwhile";

/// How many processes the kernel has killed for memory since boot.
uint64_t count_oom_kills();

/// Says that a failed job ran out of GPU or host memory, if the end of its output or its exit
/// status shows that; otherwise empty.
std::string memory_note(std::string_view output, int exit_status, bool kernel_killed_some);

}  // namespace gl::launch
