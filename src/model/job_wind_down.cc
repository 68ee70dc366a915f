// The transitions from the end of a job's command, or a stop, until its processes have gone.

#include <algorithm>

#include "model/transition.h"

namespace gl {
namespace {

using namespace std::chrono_literals;

/// How long an empty job waits for a supervisor that may be suspended.
constexpr Duration kReportPatience = 2s;

/// Soon at first, and less often the longer nothing has changed.
Duration recheck_delay(const WindDown& wind_down, Duration now) {
  return std::clamp<Duration>((now - wind_down.since) / 4, 1ms, 250ms);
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
    // Stops the queued inner jobs, whose callers have all gone. Each inner job sends `TreeChanged`
    // when it ends.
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

}  // namespace gl
