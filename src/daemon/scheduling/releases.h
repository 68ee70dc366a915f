#pragma once

#include "daemon/jobs/job_engine.h"
#include "daemon/scheduling/gpu_processes.h"

namespace gl::daemon {

/// Follows the jobs that are `Releasing`, and sends each `DriverClear` when the driver has let go
/// of its memory. That takes from milliseconds to seconds.
class Releases {
 public:
  Releases(Clock& clock, const Config& config, const JobTable& table, JobEngine& engine, Gpus& gpus,
           const GpuProcesses& processes)
      : clock_(clock),
        config_(config),
        table_(table),
        engine_(engine),
        gpus_(gpus),
        processes_(processes) {}

  void on_change(const JobChange& change);

  /// After each reading.
  void advance();
  /// For a new request, which should find the GPUs as they are now.
  void hurry();

  /// Whether some job's release began less than this long ago.
  [[nodiscard]] bool any_younger_than(Duration age) const;

 private:
  struct Release {
    explicit Release(Clock& clock) : since(clock.now().steady), next_look(clock) {}

    Duration since;
    ReadingSeq reading = 0;         ///< No earlier one counts.
    std::set<std::string> cleared;  ///< The GPUs that the driver has let go of.
    Timer next_look;                ///< Not set while the driver is being asked.
  };

  /// A reading that was asked for just before the job's release began.
  struct EarlyLook {
    JobId job = 0;
    ReadingSeq reading = 0;
  };

  void advance(JobId id);
  bool is_clear(const Job& job, Release& release);
  void look_ahead(const Job& job);
  void look_again(JobId id, Duration delay);
  [[nodiscard]] Duration patience_with(const Job& job, const Gpu& gpu) const;

  Clock& clock_;
  const Config& config_;
  const JobTable& table_;
  JobEngine& engine_;
  Gpus& gpus_;
  const GpuProcesses& processes_;
  std::map<JobId, Release> releases_;
  EarlyLook early_;
};

}  // namespace gl::daemon
