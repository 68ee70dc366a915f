#pragma once

#include <array>
#include <chrono>

#include "gpu/nvml_library.h"
#include "model/gpu.h"

namespace gl {

enum class Depth {
  kCheck,   ///< The processes are listed anew.
  kSample,  ///< They are listed only if they may have changed.
};

/// How long the driver took over its latest lists of processes, whichever GPUs they were of.
using ListTimes = std::array<std::chrono::steady_clock::duration, 3>;

/// Reads the memory and processes of one GPU or MIG slice. A list of processes takes milliseconds
/// and holds a lock that running jobs need, while the memory figure takes microseconds. So that
/// figure decides when a list is worth asking for.
class UseReader {
 public:
  nvml::Status read(const nvml::Library& library, nvml::Device device, Depth depth,
                    ListTimes& times, Gpu& gpu);

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_list_due(const ListTimes& times, const Gpu& gpu) const;
  nvml::Status list(const nvml::Library& library, nvml::Device device, Depth depth,
                    ListTimes& times, const Gpu& gpu);

  std::vector<GpuProcess> compute_;
  std::vector<GpuProcess> graphics_;
  std::optional<Bytes> used_when_listed_;
  Bytes other_memory_ = 0;  ///< What no compute process explained when `graphics_` was listed.
  Clock::time_point listed_at_;
  bool graphics_failed_ = false;
};

/// Reads the driver's compute list, or else its graphics list.
nvml::Status list_processes(const nvml::Library& library, nvml::Device device, bool compute,
                            std::vector<GpuProcess>& processes);

nvml::Status read_memory(const nvml::Library& library, nvml::Device device, Gpu& gpu);

}  // namespace gl
