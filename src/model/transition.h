// The inside of `step`, for the files that implement it: job_machine.cc has what can happen in any
// state, job_start.cc the way to `Running`, and job_stop.cc, job_wind_down.cc and job_end.cc the
// way from there to `Ended`.
#pragma once

#include "model/job_machine.h"

namespace gl {

/// Python's multiprocessing and `tee` outlive their command by milliseconds.
constexpr Duration kSettleTime = std::chrono::milliseconds(250);

/// One event's effect on one job.
class Transition {
 public:
  Transition(Job& job, const StepContext& context)
      : job_(job), context_(context), now_(context.now.steady) {}

  Effects take_effects() { return std::move(effects_); }

  void on(const event::Arrived& arrived);
  void on(const event::Returned& returned);
  void on(const event::Placed& placed);
  void on(const event::Announced& announced);
  void on(const event::Refused& refused);
  void on(const event::Block& block);
  void on(const event::Unblock& unblock);
  void on(const event::Granted& grant);
  void on(const event::Launched& launched);
  void on(const event::SupervisorReady& ready);
  void on(const event::Committed& committed);
  void on(const event::StartFailed& failure);
  void on(const event::StartDelayed& delayed);
  void on(const event::StartStalled& stall);
  void on(const event::SupervisorBack& back);
  void on(const event::Withdrawn& withdrawn);
  void on(const event::Superseded& superseded);
  void on(const event::CommandExited& exit);
  void on(const event::CommandVanished& vanished);
  void on(const event::SupervisorGone& gone);
  void on(const event::StopRequested& request);
  void on(const event::RestartRequested& request);
  void on(const event::SignalRequested& request);
  void on(const event::StopRestored& restored);
  void on(const event::ProcessesListed& list);
  void on(const event::TreeChanged& changed);
  void on(const event::DriverClear& clear);
  void on(const event::TimerFired& fired);
  void on(const event::Revived& revived);
  void on(const event::Adjusted& adjusted);
  void on(const event::Revised& revised);
  void on(const event::OuterMoved& moved);
  void on(const event::Measured& measured);
  void on(const event::HostMeasured& measured);
  void on(const event::LeftoversSeen& seen);
  void on(const event::LimitNotified& notified);
  void on(const event::Used& used);
  void on(const event::ExternalTasksChanged& changed);
  void on(const event::TaskStarted& started);
  void on(const event::TaskEnded& task);
  void on(const event::TaskRevived& task);
  void on(const event::Rebooted& rebooted);
  void on(const event::Recovered& recovered);

 private:
  Attempt& attempt() { return job_.attempt.edit(); }
  void emit(Effect effect) {
    // A job that only its client knows of can be discarded unrecorded. A row would bring it back
    // at the next restart.
    if (std::holds_alternative<effect::Persist>(effect) && !job_.is_announced()) return;
    effects_.push_back(std::move(effect));
  }
  void publish(JobChange::Kind kind, std::string detail = "") {
    emit(effect::Publish{{kind, job_, std::move(detail)}});
  }
  [[nodiscard]] Duration grace() const { return job_.spec->grace.value_or(context_.grace); }
  [[nodiscard]] bool has_come(std::optional<Duration> due) const { return due && *due <= now_; }

  /// Enters one of the three states of winding down, with what an earlier one knew.
  template <typename State>
  State& wind_down_as() {
    State next;
    if (const auto* earlier = part_of<WindDown>(job_.status))
      static_cast<WindDown&>(next) = *earlier;
    next.since = now_;
    next.settle_at.reset();
    return job_.status.emplace<State>(next);
  }

  // job_machine.cc
  void set_time_limit(std::optional<Duration> limit);

  // job_start.cc
  void watch_supervisor();
  void caller_left(const std::string& reason);
  void requeue(const std::string& stall);
  void postpone_time_limit(LimitWatch& watch);

  // job_stop.cc
  void stop(const Stop& stop);
  void record_stop();
  void begin_stopping(Duration outer_grace = {});
  bool stop_idle_leftovers(const Stop& stop);
  void signal_to_stop(Stopping& stopping, Duration outer_grace);
  void end_preemption(const Stop& stop);
  void kill_at_once();
  void raise_force(Stopping& stopping);

  // job_wind_down.cc
  void record_exit(int exit_code, const std::string& reason);
  void list_processes(ProcessAction action = ProcessAction::kLook);
  void on_time_limit(const event::ProcessesListed& list);
  bool settle(const event::ProcessesListed& list);
  void advance(WindDown& wind_down, const event::ProcessesListed& list);

  // job_end.cc
  void release(bool left_helpers = false);
  void end();
  void keep_attempt(const Attempt& last, const Ended& ended);
  void begin_next_attempt(const Attempt& last, const Ended& ended);

  Job& job_;
  const StepContext& context_;
  Duration now_;  ///< On the steady clock.
  Effects effects_;
};

/// Whether the job around it ends first, and late enough for it to be warned of that.
bool is_warned_of_outer(const Job& job);

/// How many of its --retries the job has used.
int retries_spent(const Attempt& attempt);

/// When the signal of --warn is due, if it has yet to be sent.
std::optional<Duration> warning_due(const Job& job);

}  // namespace gl
