#pragma once

#include "daemon/runtime/config.h"
#include "daemon/scheduling/gpu_processes.h"

namespace gl::daemon {

/// Whether an index, UUID or PCI address from the configuration names this GPU, or the GPU of this
/// slice.
bool is_named_by(const std::string& id, const Gpu& gpu);

/// Fills in what the configuration makes of a reading: which processes block the GPU, how much
/// memory the others take, and whether the GPU is in the pool.
class GpuJudge {
 public:
  GpuJudge(const Clock& clock, const Config& config, const JobTable& table,
           const GpuProcesses& processes)
      : clock_(clock), config_(config), table_(table), processes_(processes) {}

  /// `first_waiter` is the job that GPUs are being kept for, or null.
  void judge(Gpu& gpu, const std::vector<Gpu>& machine, const Job* first_waiter);

 private:
  struct Background {
    Bytes memory = 0;
    Duration at{};
  };

  [[nodiscard]] bool blocks(const GpuProcess& process, const Gpu& gpu) const;
  [[nodiscard]] Bytes background_of(const Gpu& gpu) const;
  void ignore_brief_background(const Job* first_waiter, Gpu& gpu);

  const Clock& clock_;
  const Config& config_;
  const JobTable& table_;
  const GpuProcesses& processes_;
  /// By UUID: the latest background that left the GPU large enough for the first waiter.
  std::map<std::string, Background> harmless_;
};

}  // namespace gl::daemon
