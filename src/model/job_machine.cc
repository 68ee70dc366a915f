#include "model/job_machine.h"

#include <algorithm>
#include <bit>

#include "model/transition.h"

namespace gl {

Effects step(Job& job, const Event& event, const StepContext& context) {
  Transition transition(job, context);
  std::visit([&transition](const auto& one) { transition.on(one); }, event);
  return transition.take_effects();
}

// ---- Time

bool is_warned_of_outer(const Job& job) {
  const Attempt& attempt = *job.attempt;
  if (!attempt.outer_due) return false;
  const bool outer_ends_first = attempt.outer_due < attempt.limit_due;
  return outer_ends_first && *attempt.outer_due - job.spec->warning.before > attempt.started_steady;
}

std::optional<Duration> warning_due(const Job& job) {
  const Attempt& attempt = *job.attempt;
  const auto* watch = part_of<const LimitWatch>(job.status);
  if (!job.has_lease() || job.is_ending() || !attempt.limit_due || attempt.warned ||
      job.spec->warning.signal == 0 || (watch != nullptr && watch->recheck_at))
    return std::nullopt;
  const auto end = is_warned_of_outer(job) ? attempt.outer_due : attempt.limit_due;
  // Slurm takes a signal that is further ahead than the limit is long, and sends it at its first
  // look, which comes within 30 seconds.
  const Duration limit = job.terms.time_limit.value_or(kNever);
  const Duration before = job.spec->warning.before < limit
                              ? job.spec->warning.before
                              : limit - std::min<Duration>(std::chrono::seconds(30), limit / 2);
  return end.value_or(kNever) - before;
}

std::optional<Duration> next_deadline(const Job& job) {
  std::optional<Duration> next = warning_due(job);
  const auto consider = [&next](std::optional<Duration> due) {
    if (due && (!next || *due < *next)) next = due;
  };
  if (const auto* away = std::get_if<Away>(&job.status)) consider(away->until);
  if (const auto* watch = part_of<const LimitWatch>(job.status); watch && !watch->is_listing)
    consider(watch->recheck_at ? watch->recheck_at : job.attempt->limit_due);
  if (const auto* wind = part_of<const WindDown>(job.status); wind && !wind->is_listing) {
    consider(wind->settle_at);
    consider(wind->recheck_at);
    if (!job.is<Stopping>()) consider(job.attempt->limit_due);
  }
  if (const auto* stopping = std::get_if<Stopping>(&job.status)) {
    consider(stopping->force == Stopping::Force::kTerminated ? stopping->kill_due
                                                             : stopping->unkillable_at);
  }
  return next;
}

void Transition::on(const event::TimerFired& /*fired*/) {
  if (has_come(warning_due(job_))) {
    attempt().warned = true;
    attempt().signalled_at = context_.now.wall;
    emit(effect::Persist{.at_once = true});
    emit(effect::Warn{job_.spec->warning});
  }
  if (!has_come(next_deadline(job_))) return;
  if (job_.is<Away>()) {
    return stop({StopCause::kCallerLeft,
                 "nobody came back with its --key for " + format_duration(context_.keep_place)});
  }
  if (auto* stopping = std::get_if<Stopping>(&job_.status)) raise_force(*stopping);
  // What any other deadline means depends on which processes there are.
  list_processes();
}

// ---- Changes that leave the status alone

void Transition::set_time_limit(std::optional<Duration> limit) {
  const std::optional<Duration> earlier = std::exchange(job_.terms.time_limit, limit);
  if (!limit || limit == earlier) return;
  if (const auto due = job_.attempt->limit_due; due && earlier) {
    attempt().limit_due = *due + *limit - *earlier;
    if (limit > earlier) attempt().warned = attempt().limit_notified = false;
  } else if (const auto started = job_.attempt->started_steady) {
    attempt().limit_due = *started + *limit;
  }
}

void Transition::on(const event::Revised& revised) {
  if (job_.has_ended()) return;
  const Shared<Spec> earlier = job_.spec;
  // A queued job that grows goes to the back, as the promises to later jobs counted on its earlier
  // size.
  const bool goes_back = job_.is_queued() && asks_for_more_gpus(*revised.spec, *earlier);
  const bool changes_queue = revised.spec->gpus.count == 0 && earlier->gpus.count > 0;
  const bool moves = job_.is_in_queue() && (goes_back || changes_queue);
  if (moves) publish(JobChange::kDequeued);
  job_.spec = revised.spec;
  job_.has_own_spec = job_.sweep_id != 0;
  job_.has_default_limit = revised.has_default_limit;
  set_time_limit(revised.time_limit);
  if (goes_back) {
    attempt().carried.behind = context_.latest_job;
    attempt().carried.requeued_at = context_.now.wall;
    job_.promoted = false;
  }
  emit(effect::Persist{});
  if (moves) publish(JobChange::kEnqueued);
  emit(effect::Publish{{.kind = JobChange::kAdjusted, .job = job_, .replaced_spec = earlier}});
}

void Transition::on(const event::Adjusted& adjusted) {
  if (job_.has_ended()) return;
  set_time_limit(adjusted.terms.time_limit);
  job_.terms = adjusted.terms;
  job_.promoted = adjusted.promoted;
  emit(effect::Persist{});
  publish(JobChange::kAdjusted);
}

void Transition::on(const event::SignalRequested& request) {
  if (job_.has_lease()) emit(effect::Warn{{.signal = request.signal, .target = request.target}});
}

void Transition::on(const event::OuterMoved& moved) {
  if (!job_.has_lease() || job_.attempt->outer_due == moved.due) return;
  if (is_warned_of_outer(job_)) attempt().warned = false;
  attempt().outer_due = moved.due;
  emit(effect::Persist{});
}

void Transition::on(const event::Measured& measured) {
  constexpr int64_t kSamplesPerWrite = 60;
  if (!job_.has_lease()) return;
  const int64_t before = std::exchange(attempt().usage, measured.usage).samples;
  if (measured.usage.samples / kSamplesPerWrite != before / kSamplesPerWrite)
    emit(effect::Persist{});
}

void Transition::on(const event::HostMeasured& measured) {
  if (!job_.has_lease()) return;
  // Stored only when these rough figures change: a restart loses little, and few readings cost a
  // write.
  const auto outline = [](const HostUsage& usage) {
    return std::pair(usage.cpu_time.value_or(Duration()) / std::chrono::minutes(10),
                     std::bit_width(usage.peak_ram.value_or(0)));
  };
  if (outline(std::exchange(attempt().host_usage, measured.usage)) != outline(measured.usage))
    emit(effect::Persist{});
}

void Transition::on(const event::LeftoversSeen& seen) {
  if (auto* lingering = std::get_if<Lingering>(&job_.status)) lingering->is_idle = seen.is_idle;
}

void Transition::on(const event::LimitNotified& /*notified*/) {
  attempt().limit_notified = true;
  emit(effect::Persist{});
}

void Transition::on(const event::Used& /*used*/) {
  if (!std::exchange(attempt().carried.was_used, true)) emit(effect::Persist{});
}

void Transition::on(const event::ExternalTasksChanged& changed) {
  if (!job_.has_lease()) return;
  attempt().external_tasks = changed.tasks;
  emit(effect::Persist{.at_once = true});
  publish(JobChange::kAccessChanged);
  if (changed.tasks.empty()) stop({StopCause::kFinished, "its job has left this node"});
}

// ---- A sweep

void Transition::on(const event::TaskStarted& /*started*/) {
  if (!job_.is<Summing>() || job_.attempt->started_at) return;
  attempt().started_at = context_.now.wall;
  emit(effect::Persist{});
  publish(JobChange::kStarted);
}

void Transition::on(const event::TaskEnded& task) {
  if (!job_.is<Summing>()) return;
  Sweep& sweep = job_.sweep.edit();
  ++sweep.ended;
  if (task.state == JobState::kSucceeded) {
    ++sweep.succeeded;
  } else if (sweep.first_failure == 0 || task.task < sweep.first_failure) {
    sweep.first_failure = task.task;
    attempt().outcome = task.state;
    attempt().exit_code = task.exit_code;
  }
  if (sweep.ended < sweep.tasks) return emit(effect::Persist{});

  attempt().reason = formatted("{} of {} succeeded", sweep.succeeded, counted(sweep.tasks, "task"));
  if (sweep.first_failure != 0) {
    attempt().reason += formatted("; the first that did not is job {}", sweep.first_failure);
  } else {
    // With no failure on record, one may still have been left out of a `rerun --failed`.
    const bool is_whole = sweep.succeeded == sweep.tasks;
    attempt().outcome = is_whole ? JobState::kSucceeded : JobState::kFailed;
    attempt().exit_code = is_whole ? 0 : 1;
  }
  end();
}

void Transition::on(const event::TaskRevived& task) {
  if (!job_.is<Summing>()) return;
  Sweep& sweep = job_.sweep.edit();
  --sweep.ended;
  if (sweep.first_failure == task.task) {
    sweep.first_failure = 0;
    attempt().outcome.reset();
    attempt().exit_code.reset();
  }
  emit(effect::Persist{});
}

// ---- When the daemon starts

void Transition::on(const event::Rebooted& /*rebooted*/) {
  const bool is_durable = job_.rules().is_durable;
  if (is_durable && !job_.has_lease()) return;
  Attempt& own = attempt();
  own.started_steady = own.limit_due = own.outer_due = std::nullopt;
  own.supervisor = own.process = {};
  own.awaited.clear();
  own.cgroup.clear();
  if (job_.is_booking() && !own.outcome) own.sequel = Sequel::kRequeue;
  if (job_.spec->script.batch.restart == Restart::kAlsoAfterReboot && !own.outcome &&
      own.sequel == Sequel::kRetry)
    own.sequel = Sequel::kRestart;
  if (!is_durable || (!own.outcome && own.sequel != Sequel::kRequeue)) {
    own.outcome = JobState::kLost;
    own.preempted = job_.spec->preemptible;  // Filler is made to be cut off.
    own.reason = "the machine restarted";
  }
  if (!is_durable) return end();
  job_.status = Releasing{};
  emit(effect::Persist{});
}

void Transition::on(const event::Recovered& /*recovered*/) {
  if (auto* releasing = std::get_if<Releasing>(&job_.status)) {
    releasing->since = now_;
    return publish(JobChange::kReleasing);
  }
  if (job_.is_in_queue()) publish(JobChange::kEnqueued);
  if (job_.rules().keeper != Keeper::kNone) watch_supervisor();
  if (auto* stopping = std::get_if<Stopping>(&job_.status); stopping && stopping->owes_sigterm) {
    signal_to_stop(*stopping, {});
  } else if (auto* wind_down = part_of<WindDown>(job_.status)) {
    wind_down->since = now_;
    if (job_.is<Settling>() && job_.attempt->exit_code) wind_down->settle_at = now_ + kSettleTime;
    list_processes();
  }
}

}  // namespace gl
