#pragma once

#include <string>

#include "daemon/containment.h"
#include "daemon/job_tree.h"
#include "daemon/ledger.h"
#include "protocol/messages.h"

namespace gl::daemon {

/// Takes a running job through its phases, and ends jobs. Any call may remove the job from the
/// ledger, so a caller must not use it afterwards.
class Lifecycle {
 public:
  /// `on_change` is called when the queue should be looked at again.
  Lifecycle(Loop& loop, const Config& config, Ledger& ledger, Monitor& monitor,
            Containment& containment, Callback on_change);

  /// Takes up the jobs that the last daemon left.
  void recover();

  void watch_supervisor(LiveJob& job, os::Fd pidfd);
  void watch_time_limit(LiveJob& job);

  /// Ends a queued job, or begins to stop a running one.
  void stop(LiveJob& job, JobState outcome, const std::string& reason);

  /// Ends a job that has not started, and tells its client why.
  void reject(LiveJob& job, const Error& error);

  void on_command_end(LiveJob& job, const protocol::FinishRequest& report);

  /// Finds commands that have ended while their supervisors are suspended.
  void notice_unreported_ends();

  /// Ends the jobs that the driver has let go of.
  void on_reading();

  /// Whether cards are about to come free, so that refusing a request now would be hasty.
  [[nodiscard]] bool release_is_near() const;

 private:
  using Step = void (Lifecycle::*)(LiveJob&);
  Callback then(const LiveJob& job, Step step);

  void on_supervisor_exit(LiveJob& job);
  void go_on_without_supervisor(LiveJob& job);
  void on_time_limit(LiveJob& job);
  void on_settled(LiveJob& job);
  void begin_stopping(LiveJob& job);
  void watch_grace(LiveJob& job);
  void on_grace_over(LiveJob& job);
  void signal_members(LiveJob& job, const Census& census, int signal);
  void stop_waiting_for_client(LiveJob& job);

  void advance(LiveJob& job);
  void await_member(LiveJob& job, const Census& census);
  void begin_release(LiveJob& job);
  void nudge_parent(const LiveJob& job);
  void read_again(LiveJob& job);
  [[nodiscard]] bool driver_holds_on(const LiveJob& job) const;
  void end(LiveJob& job);

  Loop& loop_;
  const Config& config_;
  Ledger& ledger_;
  Monitor& monitor_;
  Containment& containment_;
  Callback on_change_;
  std::set<JobId> releasing_;
};

/// Notes the exit status, which decides the outcome unless the job was stopped.
void record_exit(Job& job, const protocol::FinishRequest& report);

/// What a supervisor is told when there is nothing more for it to do.
protocol::Done done_event(const Job& job);

}  // namespace gl::daemon
