#pragma once

#include "daemon/host/launcher.h"
#include "daemon/jobs/job_engine.h"
#include "daemon/jobs/stalled_starts.h"

namespace gl::daemon {

/// Polls for faults that raise no event: a launcher or supervisor that is stopped or stuck on a
/// file system, and another scheduler's job that has left with no epilog. It reports each fault to
/// the engine, so that the GPUs are released.
class SupervisorCheck {
 public:
  SupervisorCheck(const Clock& clock, const JobTable& table, JobEngine& engine, Launcher& launcher,
                  const StalledStarts& stalls)
      : clock_(clock),
        table_(table),
        engine_(engine),
        launcher_(launcher),
        stalls_(stalls),
        awake_since_(clock.now().steady) {}

  /// Call each second.
  void check();

 private:
  void check_background(const Job& job);
  void check_launcher(const Job& job);
  void check_start(const Job& job);
  void check_end(const Job& job, bool stopped);
  [[nodiscard]] Duration time_since_start(const Job& job) const;

  const Clock& clock_;
  const JobTable& table_;
  JobEngine& engine_;
  Launcher& launcher_;
  const StalledStarts& stalls_;
  Duration awake_since_;
  /// For each command whose end has not been reported, when that end was first seen.
  std::map<JobId, Duration> unreported_since_;
};

/// Drops the external tasks that are no longer on this node. A job with none left ends.
void drop_departed_tasks(const JobTable& table, JobEngine& engine);

}  // namespace gl::daemon
