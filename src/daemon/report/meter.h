#pragma once

#include "daemon/jobs/job_engine.h"
#include "daemon/scheduling/gpu_processes.h"

namespace gl::daemon {

/// Counts the GPU time that jobs hold and use, for reports. Lengths of time come from the steady
/// clock, and the time of day says only which period they are booked to.
class Meter {
 public:
  struct Parts {
    const Clock& clock;
    const JobTable& table;
    Journal& journal;
    JobEngine& engine;
    const Gpus& gpus;
    const GpuProcesses& processes;
  };

  explicit Meter(Parts parts) : parts_(parts) {}

  Result<> load(store::Store& store);
  void on_change(const JobChange& change);

  /// After each reading: updates the running jobs' peak memory and, if the reading is one of those
  /// that are taken each second, their utilisation.
  void measure_jobs(bool is_sample);
  /// Counts the running jobs' time up to now.
  void count();

  void save();
  /// Call each second.
  void save_if_due();

 private:
  void accrue(const Job& job, Duration until);
  Tally& tally_for(const Job& job, size_t gpu, Duration time_of_day);

  Parts parts_;
  Duration counted_until_{};  ///< For every running job.
  store::Tallies unsaved_;
  Duration saved_at_{};
  std::map<UserId, std::set<std::string>> agents_;  ///< Those seen in the last day.
  Duration agents_since_{};
};

}  // namespace gl::daemon
