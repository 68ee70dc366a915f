#pragma once

#include "daemon/config.h"
#include "daemon/live_job.h"
#include "sched/scheduler.h"

namespace gl::daemon {

/// The jobs that wait for nothing but GPUs: in the machine's scheduler, or in that of the job
/// that they are to run inside.
class Lines {
 public:
  explicit Lines(const Config& config);

  void set(LiveJob& job, bool in_line);
  /// After a change to its time limit or priority, or to the grace period.
  void update(const LiveJob& job);
  void set_suspended(const LiveJob& job, bool suspended);
  void set_away(const LiveJob& job);

  /// By parent; 0 is the machine.
  std::map<JobId, Scheduler>& schedulers() { return schedulers_; }
  Scheduler& machine() { return schedulers_.at(0); }
  FairShare& shares() { return shares_; }

  /// The schedulers' clock: the time of day as the daemon started, running on steadily from there.
  [[nodiscard]] Duration from_monotonic(Duration moment) const { return moment + boot_time_; }
  [[nodiscard]] Duration now() const;
  /// What to add to that clock for the time of day: nothing, unless someone has set the time.
  [[nodiscard]] Duration drift() const;

 private:
  [[nodiscard]] Waiter waiter_for(const LiveJob& job) const;

  const Config& config_;
  Duration boot_time_;
  FairShare shares_;
  std::map<JobId, Scheduler> schedulers_;
};

}  // namespace gl::daemon
