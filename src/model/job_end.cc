// The transitions from a job that has no processes left to its end, or to its next attempt.

#include "model/transition.h"

namespace gl {
namespace {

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

}  // namespace

int retries_spent(const Attempt& attempt) {
  const Carried& carried = attempt.carried;
  return attempt.number - 1 - carried.preemptions - carried.requeues - carried.before_rerun;
}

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
