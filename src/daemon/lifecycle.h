#pragma once

#include <string>

#include "daemon/containment.h"
#include "daemon/device_lock.h"
#include "daemon/job_tree.h"
#include "daemon/ledger.h"
#include "daemon/releases.h"
#include "protocol/messages.h"

namespace gl::daemon {

/// Takes a running job through its phases, and ends jobs. Any call may remove the job from the
/// ledger, so a caller must not use it afterwards.
class Lifecycle {
 public:
  /// Called with a job that has left the ledger: `again` is its next attempt if it has one.
  using EndHandler = std::function<void(const LiveJob& job, LiveJob* again)>;

  /// `on_vacancy` is called when GPUs that were kept for a waiter can go to others.
  Lifecycle(Loop& loop, const Config& config, Ledger& ledger, Releases& releases,
            JobCgroups& containment, DeviceLock& lock, EndHandler on_end, Callback on_vacancy);

  /// Recovers the jobs that the last daemon left.
  void recover();

  void watch_supervisor(LiveJob& job, os::Fd pidfd);
  void watch_time_limit(LiveJob& job);
  /// For a job whose command has yet to start: its time counts from when it does.
  void postpone_time_limit(LiveJob& job);

  /// Ends a queued job, or begins to stop a running one.
  void stop(LiveJob& job, JobState outcome, const std::string& reason);

  /// Recovers a stop that an earlier daemon could not store.
  void restore_stop(LiveJob& job, JobState outcome, const std::string& reason);
  /// If it is being stopped and that is not stored, has its supervisor keep the cause.
  void entrust_stop(const LiveJob& job) const;

  /// Ends a waiting `run` whose caller has gone, unless it has a key to come back with.
  void abandon(LiveJob& job, const std::string& reason);
  /// Returns a background job to the queue, as its command could not be started and never will be.
  /// With a `stall`, it and jobs like it wait a while for that reason.
  void put_back(LiveJob& job, const std::string& stall = "");

  /// Ends a job that has not started, and tells its client why.
  void reject(LiveJob& job, const Error& error);

  /// Ends a job that has no processes, with its `outcome`.
  void end(LiveJob& job);

  void on_command_end(LiveJob& job, const protocol::FinishRequest& report);

  /// Finds commands that have ended while their supervisors are suspended.
  void notice_unreported_ends();
  /// Ends the external jobs whose epilog has not come.
  void notice_departed_guests();

 private:
  using Step = void (Lifecycle::*)(LiveJob&);
  Callback then(const LiveJob& job, Step step);

  void on_supervisor_exit(LiveJob& job);
  void go_on_without_supervisor(LiveJob& job);
  void on_place_expired(LiveJob& job);
  void on_time_limit(LiveJob& job);
  void on_warning_time(LiveJob& job);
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

  Loop& loop_;
  const Config& config_;
  Ledger& ledger_;
  Releases& releases_;
  JobCgroups& containment_;
  DeviceLock& lock_;
  EndHandler on_end_;
  Callback on_vacancy_;
  Duration awake_since_;
};

/// Notes the exit status, which decides the outcome unless the job was stopped.
void record_exit(Job& job, const protocol::FinishRequest& report);

/// What a supervisor is told when there is nothing more for it to do.
protocol::Done done_event(const Job& job);

}  // namespace gl::daemon
