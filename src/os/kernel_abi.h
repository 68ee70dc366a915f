#pragma once

#include <cstdint>

// What Linux gained after 4.18, whose headers the conda package is built with. These calls have the
// same numbers on x86, Arm, POWER, RISC-V and s390.
namespace gl::os::kernel {

constexpr long kPidfdSendSignal = 424;  ///< Linux 5.1.
constexpr long kPidfdOpen = 434;        ///< Linux 5.3.
constexpr long kClone3 = 435;           ///< Linux 5.3.
constexpr long kCloseRange = 436;       ///< Linux 5.9.

constexpr uint64_t kCloneIntoCgroup = uint64_t{1} << 33U;  ///< Linux 5.7.

/// `struct clone_args`; see clone3(2).
struct alignas(8) CloneArguments {
  uint64_t flags = 0;
  uint64_t pidfd = 0;
  uint64_t child_tid = 0;
  uint64_t parent_tid = 0;
  uint64_t exit_signal = 0;
  uint64_t stack = 0;
  uint64_t stack_size = 0;
  uint64_t tls = 0;
  uint64_t set_tid = 0;
  uint64_t set_tid_size = 0;
  uint64_t cgroup = 0;
};

}  // namespace gl::os::kernel
