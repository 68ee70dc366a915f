// The transitions from the end of a job's command, or a stop, to the end of the job.

#include <algorithm>
#include <csignal>

#include "model/transition.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

/// How long an empty job waits for a supervisor that may be suspended.
constexpr Duration kReportPatience = 2s;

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

/// Soon at first, and less often the longer nothing has changed.
Duration recheck_delay(const WindDown& wind_down, Duration now) {
  return std::clamp<Duration>((now - wind_down.since) / 4, 1ms, 250ms);
}

int retries_spent(const Attempt& attempt) {
  const Carried& carried = attempt.carried;
  return attempt.number - 1 - carried.preemptions - carried.requeues - carried.before_rerun;
}

bool has_next_attempt(const Job& job) {
  const Attempt& attempt = *job.attempt;
  if (job.is_booking()) return attempt.sequel == Sequel::kRequeue;
  if (!job.rules().is_launched || !attempt.started_at || attempt.sequel == Sequel::kEnd)
    return false;
  if (attempt.preempted || attempt.sequel == Sequel::kRestart) return true;
  if (job.state() == JobState::kTimedOut)
    return attempt.carried.requeues < job.spec->requeue &&
           !(attempt.warned && is_warned_of_outer(job));
  return (job.state() == JobState::kFailed || job.state() == JobState::kLost) &&
         (attempt.sequel == Sequel::kRequeue || retries_spent(attempt) < job.spec->retries);
}

/// Frameworks answer a warning by saving their work and exiting, many with status 0.
bool is_unfinished(const Job& job, int exit_code, Duration time_of_day) {
  // An extension makes the warning due again, but the job may be acting on the last one.
  const bool is_warned =
      job.attempt->warned || job.attempt->signalled_at >= time_of_day - job.spec->warning.before;
  const bool is_retried =
      exit_code != 0 && job.spec->requeue == 0 && retries_spent(*job.attempt) < job.spec->retries;
  // A Slurm script asks for its own requeue, and otherwise ends as it exits.
  return job.rules().is_launched && !job.spec->script.is_batch() && is_warned && !is_retried;
}

}  // namespace

/// Enters one of the three states of winding down, with what an earlier one knew.
template <typename State>
State& Transition::wind_down_as() {
  State next;
  if (const auto* earlier = part_of<WindDown>(job_.status)) static_cast<WindDown&>(next) = *earlier;
  next.since = now_;
  next.settle_at.reset();
  return job_.status.emplace<State>(next);
}

// ---- What begins the end

void Transition::record_exit(int exit_code, const std::string& reason) {
  Attempt& own = attempt();
  own.exit_code = exit_code;
  if (own.outcome) return;  // It was stopped, and that is why it exited.
  if (is_unfinished(job_, exit_code, context_.now.wall)) {
    own.outcome = JobState::kTimedOut;
    own.reason = "it exited unfinished after the warning of its time limit";
    return;
  }
  own.outcome = exit_code == 0 ? JobState::kSucceeded : JobState::kFailed;
  own.reason = reason.empty() && exit_code != 0 ? plain_exit_reason(exit_code) : reason;
}

void Transition::on(const event::CommandExited& exit) {
  const auto started_at = job_.attempt->started_at;
  if (!started_at || job_.is_sweep()) return;
  if (auto* ended = std::get_if<Ended>(&job_.status)) {
    // The job has ended without this report, while its supervisor was suspended or cut off.
    if (job_.attempt->exit_code) return;
    record_exit(exit.exit_code, exit.reason);
    ended->state = job_.attempt->outcome.value_or(ended->state);
    return emit(effect::Persist{.at_once = true});
  }
  if (exit.at && *exit.at < context_.awake_since && exit.at < job_.attempt->signalled_at) {
    // It had ended while no daemon ran, so the signal reached nobody.
    attempt().warned = false;
    attempt().signalled_at.reset();
    if (std::exchange(attempt().preempted, false)) attempt().outcome.reset();
  }
  record_exit(exit.exit_code, exit.reason);
  if (job_.is_at_work()) wind_down_as<Settling>();
  auto* wind_down = part_of<WindDown>(job_.status);
  if (wind_down == nullptr) return emit(effect::Acknowledge{});

  wind_down->is_tree_empty = exit.is_tree_empty;
  wind_down->owes_answer = true;
  wind_down->settle_at = now_ + kSettleTime;
  if (exit.is_tree_empty && exit.at && *exit.at >= *started_at && *exit.at < context_.awake_since) {
    const Duration ago = std::max(context_.now.wall - *exit.at, 0ms);
    wind_down->reported_end = {*exit.at, now_ - ago};
  }
  if (exit.is_tree_empty) publish(JobChange::kReportedEmpty);
  emit(effect::Persist{});
  list_processes();
}

void Transition::on(const event::CommandVanished& /*vanished*/) {
  if (!job_.is<Running>()) return;
  wind_down_as<Settling>();
  list_processes();
}

void Transition::on(const event::SupervisorGone& /*gone*/) {
  if (!job_.attempt->is_supervised) return;
  attempt().is_supervised = false;
  const KindRules& rules = job_.rules();
  if (rules.keeper == Keeper::kConnection) {
    stop({job_.is_queued() ? StopCause::kCallerLeft : StopCause::kLost,
          "its connection ended when the daemon stopped"});
  } else if (rules.keeper == Keeper::kProcess) {
    if (job_.is_at_work()) wind_down_as<Lingering>();
    if (!job_.attempt->outcome) {
      attempt().outcome = JobState::kSucceeded;
      attempt().reason = "its process has ended, with a status that only its parent knows";
    }
    list_processes();
  } else if (job_.is_queued()) {
    caller_left("'gpu-lease run' was killed while it waited");
  } else if (job_.is<Starting>() && rules.is_launched) {
    // With no supervisor on record it was the daemon that died, and the job is not to blame.
    requeue(job_.attempt->supervisor.pid == 0
                ? ""
                : "its supervisor died before it could start the command");
  } else if ((job_.is_at_work() || job_.is<Settling>()) && !job_.attempt->exit_code) {
    stop({StopCause::kLost, formatted("{} went away without reporting how the command ended",
                                      rules.has_client ? "'gpu-lease run'" : "its supervisor")});
  } else {
    list_processes();
  }
}

// ---- Stopping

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
  // One whose command has just ended has done its work, and is about to leave.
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
    if (job_.is_announced()) emit(effect::Persist{.at_once = true});
    emit(effect::TellDone{});
  }
  end();
}

/// They are no part of the job's work, so it ends as its command did. Returns whether that applies.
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

/// For a job that is wanted gone while it is being preempted.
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

/// Before any signal, or the next daemon would take the signal for a failure, and retry.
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

// ---- Waiting for the processes to go

void Transition::list_processes(ProcessAction action) {
  if (auto* watch = part_of<LimitWatch>(job_.status)) {
    watch->is_listing = true;
  } else if (auto* wind_down = part_of<WindDown>(job_.status)) {
    wind_down->is_listing = true;
  } else {
    return;
  }
  if (const auto* stopping = std::get_if<Stopping>(&job_.status);
      stopping != nullptr && stopping->force != Stopping::Force::kTerminated) {
    const bool spares_supervisor =
        job_.rules().is_launched && stopping->force == Stopping::Force::kKilled;
    action = spares_supervisor ? ProcessAction::kKill : ProcessAction::kKillCgroup;
  }
  emit(effect::ListProcesses{action});
}

void Transition::on(const event::TreeChanged& /*changed*/) {
  if (part_of<WindDown>(job_.status) != nullptr) list_processes();
}

void Transition::on(const event::ProcessesListed& list) {
  if (list.killed_unstarted) attempt().is_supervised = false;
  if (auto* watch = part_of<LimitWatch>(job_.status)) {
    *watch = {};
    if (list.is_unstarted) return postpone_time_limit(*watch);
    if (has_come(job_.attempt->limit_due)) return on_time_limit(list);
    return emit(effect::Persist{});
  }
  auto* wind_down = part_of<WindDown>(job_.status);
  if (wind_down == nullptr) return;
  if (list.awaited && list.awaited != job_.attempt->awaited) {
    attempt().awaited = *list.awaited;
    emit(effect::Persist{.at_once = true});
  }
  if (auto* stopping = std::get_if<Stopping>(&job_.status);
      stopping != nullptr && std::exchange(stopping->owes_sigterm, false)) {
    stopping->since = now_;  // The processes are likely to go now, however long the search took.
    // At once, as a second SIGTERM from the next daemon could cut a checkpoint short.
    emit(effect::Persist{.at_once = true});
  }
  wind_down->is_listing = false;
  wind_down->recheck_at.reset();
  if (!list.members.empty()) wind_down->is_tree_empty = false;
  if (!job_.is<Stopping>() && has_come(job_.attempt->limit_due)) return on_time_limit(list);
  if (has_come(wind_down->settle_at) && !settle(list)) return;
  advance(*part_of<WindDown>(job_.status), list);
}

void Transition::on_time_limit(const event::ProcessesListed& list) {
  // A command that ended in time, while the daemon was away, is about to be reported.
  if (job_.rules().has_command && list.members.empty() && !list.is_unsure) return begin_stopping();
  stop({StopCause::kTimeLimit,
        "it reached its time limit of " + format_duration(job_.terms.time_limit.value_or(0s))});
}

/// Decides about the processes that have outlived the command. Returns false if it stops them.
bool Transition::settle(const event::ProcessesListed& list) {
  WindDown& wind_down = *part_of<WindDown>(job_.status);
  if (list.members.empty()) {
    wind_down.settle_at = now_ + recheck_delay(wind_down, now_);
    return true;
  }
  wind_down.settle_at.reset();
  const Leftovers rule = job_.spec->leftovers;
  const bool keeps = rule == Leftovers::kKeep || (rule == Leftovers::kKeepOnSuccess &&
                                                  job_.attempt->outcome == JobState::kSucceeded);
  if (job_.is<Stopping>() || (job_.is<Settling>() && !keeps)) {
    emit(effect::TellStoppingLeftovers{list.members});
    if (job_.is<Stopping>()) return true;
    begin_stopping();
    return false;
  }
  const bool owed_answer = std::exchange(wind_down_as<Lingering>().owes_answer, false);
  emit(effect::Persist{.at_once = true});
  emit(effect::Log{
      formatted("job {} keeps its GPUs for {}", job_.id, counted(list.members.size(), "process"))});
  publish(JobChange::kProgressed);
  if (owed_answer) emit(effect::TellDone{list.members});
  return true;
}

void Transition::advance(WindDown& wind_down, const event::ProcessesListed& list) {
  if (!list.members.empty() || (list.is_unsure && !wind_down.is_tree_empty)) {
    // A member may also turn into a helper or leave the cgroup, and one being killed may still
    // fork.
    const auto* stopping = std::get_if<Stopping>(&job_.status);
    const bool is_killing = stopping != nullptr && stopping->force != Stopping::Force::kTerminated;
    wind_down.recheck_at =
        now_ + (list.is_watched && !is_killing ? 10s : recheck_delay(wind_down, now_));
    return;
  }
  if (list.has_inner_jobs) {
    // Nobody is left to come back for one that keeps a place. Each sends `TreeChanged` as it goes.
    return emit(effect::StopInnerJobs{
        {StopCause::kOuterJob, formatted("job {}, which it was inside, has ended", job_.id)},
        true});
  }
  const Attempt& own = *job_.attempt;
  // A background job's supervisor reports again when it has logged the leftovers' last output.
  const bool is_logging = job_.rules().is_launched && !wind_down.is_tree_empty && !list.has_helpers;
  const Duration empty_since = wind_down.empty_since.value_or(now_);
  wind_down.empty_since = empty_since;
  if (own.is_supervised && (!own.exit_code || is_logging) && now_ - empty_since < kReportPatience) {
    wind_down.recheck_at = empty_since + kReportPatience;
    return;
  }
  if (own.is_supervised && !own.exit_code && list.unreaped_status)
    record_exit(*list.unreaped_status, "");
  release(list.has_helpers);
}

// ---- Waiting for the driver, and the end

void Transition::release(bool left_helpers) {
  const auto* earlier = part_of<WindDown>(job_.status);
  // `run` hears of the end only once it has reported its command's.
  const bool tells = (earlier != nullptr && earlier->owes_answer) || job_.rules().is_launched ||
                     job_.rules().keeper != Keeper::kSupervisor;
  job_.status =
      Releasing{now_, left_helpers, earlier != nullptr ? earlier->reported_end : std::nullopt};
  publish(JobChange::kReleasing);
  emit(effect::Acknowledge{tells});
}

void Transition::on(const event::DriverClear& /*clear*/) {
  if (job_.is<Releasing>()) end();
}

void Transition::end() {
  const bool is_announced = job_.is_announced();
  const bool never_ran = job_.attempt->sequel == Sequel::kRequeue;
  const auto* releasing = std::get_if<Releasing>(&job_.status);
  const Releasing release = releasing != nullptr ? *releasing : Releasing();
  if (!job_.attempt->outcome && !never_ran) attempt().reason = "its exit status was not reported";
  const Ended ended{job_.attempt->outcome.value_or(JobState::kLost),
                    release.reported_end.value_or(context_.now)};
  job_.status = ended;

  const Attempt last = *job_.attempt;
  const bool goes_on = has_next_attempt(job_);
  emit(effect::Dismantle{job_, release.left_helpers});
  if (is_announced) emit(effect::Persist{});
  if (is_announced && !never_ran) {
    emit(
        effect::Log{formatted("job {} {}: {}{}{}", job_.id, goes_on ? "is queued again" : "ended",
                              name_of(ended.state), last.reason.empty() ? "" : ", ", last.reason)});
  }
  if (!is_announced) return publish(JobChange::kDiscarded);
  publish(JobChange::kAttemptEnded);
  if (!goes_on) return publish(JobChange::kEnded);

  job_.status = Blocked{};
  attempt() = {.number = last.number, .carried = last.carried};
  if (!never_ran) begin_next_attempt(last, ended);
  publish(JobChange::kRequeued);
}

void Transition::keep_attempt(const Attempt& last, const Ended& ended) {
  emit(effect::KeepAttempt{{last.number, ended.state, last.exit_code, last.reason, last.gpus,
                            last.started_at.value_or(ended.at.wall), ended.at.wall}});
}

void Transition::on(const event::Revived& revived) {
  if (!job_.has_ended() || !job_.rules().is_submitted) return;
  const Ended ended = std::get<Ended>(job_.status);
  const Attempt last = *job_.attempt;
  if (job_.is_sweep()) {
    job_.status = Summing{};
    attempt().reason.clear();
    // Every task has had a row, so one that has none now has expired from the history.
    job_.sweep.edit().has_implicit_tasks = false;
  } else {
    if (last.started_at) keep_attempt(last, ended);
    const int number = last.number + (last.started_at ? 1 : 0);
    job_.status = Blocked{};
    job_.promoted = false;
    attempt() = {
        .number = number,
        .carried = {
            .before_rerun = number - 1, .behind = revived.behind, .requeued_at = revived.at}};
  }
  emit(effect::Persist{});
}

void Transition::begin_next_attempt(const Attempt& last, const Ended& ended) {
  keep_attempt(last, ended);
  Attempt& next = attempt();
  ++next.number;
  // A retry keeps its place. A job that has had its turn lets those that wait have theirs.
  const bool is_restart = last.sequel == Sequel::kRestart;
  if (last.preempted || is_restart || ended.state == JobState::kTimedOut) {
    next.carried.behind = context_.latest_job;
    next.carried.requeued_at = context_.now.wall;
  }
  if (last.preempted || is_restart) {
    ++(last.preempted ? next.carried.preemptions : next.carried.before_rerun);
    next.reason = formatted("attempt {} ended: {}", last.number, last.reason);
  } else if (ended.state == JobState::kTimedOut) {
    next.reason =
        formatted("requeue {} of {}: {}", ++next.carried.requeues, job_.spec->requeue, last.reason);
  } else {
    next.reason = formatted("attempt {} of {} {}: {}", last.number,
                            last.number + job_.spec->retries - retries_spent(last),
                            ended.state == JobState::kLost ? "was lost" : "failed", last.reason);
  }
}

}  // namespace gl
