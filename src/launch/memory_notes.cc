#include "launch/memory_notes.h"

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "os/files.h"
#include "os/host_use.h"

namespace gl::launch {
namespace {

/// A running supervisor outlives an upgrade and still sends this text, so it must not change.
constexpr std::string_view kGuessOfHostMemory =
    "it probably ran out of host memory, as the kernel killed a process for that meanwhile";

}  // namespace

uint64_t count_oom_kills() {
  return os::figure_in(os::read_file("/proc/vmstat").value_or(""), "oom_kill").value_or(0);
}

std::string memory_note(std::string_view output, int exit_status, bool kernel_killed_some) {
  const std::string text = lower(output);
  const auto mentions = [&text](std::initializer_list<const char*> phrases) {
    return std::any_of(phrases.begin(), phrases.end(),
                       [&](const char* phrase) { return text.find(phrase) != std::string::npos; });
  };
  if (mentions({"cuda out of memory", "cuda error: out of memory", "cuda_error_out_of_memory",
                "cudaerrormemoryallocation", "cublas_status_alloc_failed",
                "cudnn_status_alloc_failed", "torch.outofmemoryerror", "cuda.outofmemoryerror",
                "cuda.memory.outofmemoryerror", "resource_exhausted: out of memory",
                "oom when allocating tensor", "hip out of memory"})) {
    return "it ran out of GPU memory";
  }
  if (mentions(
          {"memoryerror", "std::bad_alloc", "cannot allocate memory", "can't allocate memory"})) {
    return "it ran out of host memory";
  }
  if (kernel_killed_some && (exit_status == kExitSignalBase + SIGKILL || mentions({"killed"}))) {
    return std::string(kGuessOfHostMemory);
  }
  return "";
}

void drop_host_memory_guess(std::string& reason) {
  const std::string clause = formatted("; {}", kGuessOfHostMemory);
  if (const size_t at = reason.find(clause); at != std::string::npos)
    reason.erase(at, clause.size());
}

}  // namespace gl::launch
