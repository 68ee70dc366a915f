// The transitions that stop a job: why, with which signals, and with what outcome.

#include <algorithm>
#include <csignal>

#include "model/transition.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

/// How long `run` waits for processes that even SIGKILL does not end.
constexpr Duration kUnkillablePatience = 5s;

struct StopRule {
  JobState outcome;
  bool is_final;  ///< No retry follows, even if the job was already ending of a failure.
};

constexpr StopRule rule_for(StopCause cause) {
  switch (cause) {
    case StopCause::kKill:
    case StopCause::kIdle:
    case StopCause::kUnused:
    case StopCause::kOverrun: return {JobState::kCancelled, true};
    case StopCause::kPreempted:
    case StopCause::kRestart:
    case StopCause::kOuterJob:
    case StopCause::kDependency:
    case StopCause::kCallerLeft: return {JobState::kCancelled, false};
    case StopCause::kTimeLimit: return {JobState::kTimedOut, false};
    case StopCause::kOuterLimit: return {JobState::kTimedOut, true};
    case StopCause::kOverRam:
    case StopCause::kCannotStart: return {JobState::kFailed, false};
    case StopCause::kFinished: return {JobState::kSucceeded, false};
    case StopCause::kLost: break;
  }
  return {JobState::kLost, false};
}

}  // namespace

void Transition::on(const event::StopRequested& request) { stop(request.stop); }

void Transition::on(const event::RestartRequested& request) {
  if (!job_.has_lease() || !job_.rules().is_launched || job_.attempt->sequel != Sequel::kRetry)
    return;
  attempt().sequel = Sequel::kRestart;
  // A script may ask from its trap of the SIGTERM that ends its time.
  if (job_.is_ending()) return emit(effect::Persist{.at_once = true});
  stop({StopCause::kRestart, request.reason});
}

void Transition::stop(const Stop& stop) {
  if (job_.is<Summing, Ended>()) return;
  if (stop_idle_leftovers(stop)) return;
  const StopRule rule = rule_for(stop.cause);
  if (job_.attempt->preempted && rule.is_final) return end_preemption(stop);
  const bool preempts = stop.cause == StopCause::kPreempted;
  // A job whose command has just ended is not preempted: its work is done, and it is about to
  // leave.
  if (preempts && (!job_.has_lease() || job_.is_ending() || job_.is<Settling>())) return;
  Attempt& own = attempt();
  if (preempts) {
    own.preempted = true;
    own.signalled_at = context_.now.wall;
  }
  // A job on its way back to the queue has no outcome yet. Any other that is ending keeps its own.
  const bool was_requeuing =
      own.sequel == Sequel::kRequeue || (own.sequel == Sequel::kRestart && rule.is_final);
  if (rule.is_final) {
    own.sequel = Sequel::kEnd;
  } else if (was_requeuing) {
    own.sequel = Sequel::kRetry;
  }
  if (!job_.is_ending() || was_requeuing) {
    own.outcome = rule.outcome;
    own.reason = stop.reason;
    if (job_.has_lease()) emit(effect::TellStopReason{stop.reason});
  }
  if (stop.cause == StopCause::kOverRam && job_.has_lease() && !job_.is<Releasing>())
    return kill_at_once();
  if (job_.is_ending()) return emit(effect::Persist{});
  if (job_.has_lease()) return begin_stopping(stop.outer_grace);
  if (job_.rules().has_client) {
    emit(effect::Persist{.at_once = true});
    emit(effect::TellDone{});
  }
  end();
}

/// Stops leftover processes that never used a GPU. They are no part of the job's work, so the job
/// keeps its command's outcome. Returns false if the job has no such leftovers to stop.
bool Transition::stop_idle_leftovers(const Stop& stop) {
  const auto* lingering = std::get_if<Lingering>(&job_.status);
  // Not at a preemption, which can come while a trainer has yet to reach its GPU.
  const bool has_had_time = stop.cause == StopCause::kFinished || stop.cause == StopCause::kIdle ||
                            rule_for(stop.cause).outcome == JobState::kTimedOut;
  if (lingering == nullptr || !lingering->is_idle || !has_had_time) return false;
  append_clause(attempt().reason,
                "the processes that its command left were stopped: " + stop.reason);
  begin_stopping();
  return true;
}

/// Cancels a job while it is being preempted, so that it is not queued again.
void Transition::end_preemption(const Stop& stop) {
  Attempt& own = attempt();
  own.preempted = false;
  own.sequel = Sequel::kEnd;
  own.outcome = rule_for(stop.cause).outcome;
  own.reason = stop.reason;
  emit(effect::TellStopReason{stop.reason});
  auto* stopping = std::get_if<Stopping>(&job_.status);
  if (stopping != nullptr && stopping->kill_due > now_ + grace()) {
    const int sent = job_.spec->warning.signal;
    if (sent != 0 && sent != SIGTERM) return begin_stopping();
    stopping->kill_due = now_ + grace();  // A second SIGTERM could cut its checkpoint short.
    publish(JobChange::kProgressed);
  }
  emit(effect::Persist{.at_once = true});
  emit(effect::TellUnstoredStop{});
}

void Transition::on(const event::StopRestored& restored) {
  // A job that is ending with no outcome reached its time limit with no process left.
  if (!job_.has_lease() || (job_.is_ending() && job_.attempt->outcome)) return;
  attempt().outcome = restored.outcome;
  attempt().reason = restored.reason;
  attempt().preempted = restored.preempted && job_.spec->preemptible;
  if (job_.is_ending()) return emit(effect::Persist{});
  begin_stopping();
}

/// Call this before any signal. After a crash, the next daemon would otherwise take the job's death
/// for a failure, and retry it.
void Transition::record_stop() {
  emit(effect::Persist{.at_once = true});
  emit(effect::TellUnstoredStop{});
  publish(JobChange::kProgressed);
}

void Transition::begin_stopping(Duration outer_grace) {
  auto& stopping = wind_down_as<Stopping>();
  stopping.owes_sigterm = true;
  record_stop();
  signal_to_stop(stopping, outer_grace);
  const Attempt& own = *job_.attempt;
  const bool timed_out = own.outcome == JobState::kTimedOut;
  // The signal of --warn reaches the jobs inside it too, and they are left to act on that.
  emit(effect::StopInnerJobs{{timed_out ? StopCause::kOuterLimit : StopCause::kOuterJob,
                              formatted("job {}, which it was inside, {}", job_.id,
                                        timed_out ? "reached its time limit" : "was stopped"),
                              stopping.kill_due - now_},
                             own.preempted && job_.spec->warning.signal != 0});
}

void Transition::signal_to_stop(Stopping& stopping, Duration outer_grace) {
  const bool preempted = job_.attempt->preempted;
  stopping.since = now_;
  stopping.kill_due = now_ + (preempted ? context_.preempt_grace : std::max(grace(), outer_grace));
  list_processes(preempted && job_.spec->warning.signal != 0 ? ProcessAction::kWarn
                                                             : ProcessAction::kTerminate);
}

void Transition::kill_at_once() {
  auto* stopping = std::get_if<Stopping>(&job_.status);
  if (stopping == nullptr) stopping = &wind_down_as<Stopping>();
  stopping->kill_due = now_;
  raise_force(*stopping);
  record_stop();
  list_processes();
  emit(effect::StopInnerJobs{
      {StopCause::kOuterJob, formatted("job {}, which it was inside, was stopped", job_.id)}});
}

void Transition::raise_force(Stopping& stopping) {
  if (stopping.force == Stopping::Force::kTerminated && stopping.kill_due <= now_) {
    stopping.force = Stopping::Force::kKilled;
    stopping.unkillable_at = now_ + kUnkillablePatience;
  } else if (has_come(stopping.unkillable_at)) {
    stopping.force = Stopping::Force::kUnkillable;
    stopping.unkillable_at.reset();
    emit(effect::Log{formatted(
        "job {} has processes that SIGKILL has not ended; it keeps its GPUs until they go",
        job_.id)});
    if (job_.rules().has_client && std::exchange(stopping.owes_answer, false))
      emit(effect::TellDone{});
  }
}

}  // namespace gl
