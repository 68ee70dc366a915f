#pragma once

#include "daemon/jobs/journal.h"
#include "daemon/scheduling/gpu_processes.h"
#include "model/use_series.h"

namespace gl::daemon {

/// Records how each running job uses its GPUs over time. It stores that each minute, and as the job
/// ends.
class UseLog {
 public:
  struct Parts {
    const Clock& clock;
    const JobTable& table;
    Journal& journal;
    const Gpus& gpus;
    const GpuProcesses& processes;
    std::string database;
  };

  explicit UseLog(Parts parts) : parts_(std::move(parts)) {}

  /// After the stored jobs have been added.
  void load();
  /// After a reading with utilisation.
  void sample();
  void on_change(const JobChange& change);
  void save();

  /// Null unless the job runs and has been read.
  [[nodiscard]] const UseSeries* find(JobId id) const;

 private:
  Parts parts_;
  std::map<JobId, UseRecorder> recorders_;
  Duration saved_at_{};
};

}  // namespace gl::daemon
