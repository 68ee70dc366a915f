#pragma once

#include "daemon/host/monitor.h"
#include "daemon/scheduling/gpu_processes.h"

namespace gl::daemon {

/// Knows for how long each job has left its GPUs idle.
class IdleTimes {
 public:
  IdleTimes(const Clock& clock, const JobTable& table, const Monitor& monitor,
            const GpuProcesses& processes)
      : clock_(clock), table_(table), monitor_(monitor), processes_(processes) {}

  /// After a reading with utilisation.
  void sample();
  void on_change(const JobChange& change);

  /// Nothing unless the GPU is leased and idle.
  [[nodiscard]] std::optional<Duration> of_gpu(const Gpu& gpu) const;
  /// Since any of its GPUs was last busy, as of the last sample.
  [[nodiscard]] Duration of_job(JobId id) const;

 private:
  [[nodiscard]] bool is_busy(const Job& job, const Gpu& gpu) const;

  const Clock& clock_;
  const JobTable& table_;
  const Monitor& monitor_;
  const GpuProcesses& processes_;
  std::map<JobId, std::map<std::string, Duration>> last_busy_;  ///< By GPU, on the steady clock.
  Duration sampled_at_{};
};

}  // namespace gl::daemon
