// The transitions from a job's arrival until its command runs.

#include <algorithm>

#include "model/transition.h"

namespace gl {

// ---- Waiting

void Transition::watch_supervisor() {
  attempt().is_supervised = true;
  emit(effect::WatchSupervisor{});
}

void Transition::on(const event::Arrived& arrived) {
  auto* arriving = std::get_if<Arriving>(&job_.status);
  if (arriving == nullptr) return;
  arriving->since = now_;
  arriving->is_placed = job_.attempt->cgroup.empty();
  if (!arriving->is_placed) emit(effect::Place{arrived.callers_cgroup});
  if (job_.rules().keeper == Keeper::kSupervisor) watch_supervisor();
  publish(JobChange::kEnqueued);
}

void Transition::on(const event::Returned& returned) {
  if (!job_.is<Away>()) return;
  publish(JobChange::kDequeued);
  job_.spec = returned.fresh.spec;
  job_.terms = returned.fresh.terms;
  job_.attempt = returned.fresh.attempt;
  job_.first_reading = returned.fresh.first_reading;
  job_.status = Arriving{.is_return = true};
  on(event::Arrived{returned.callers_cgroup});
}

void Transition::on(const event::Placed& placed) {
  auto* arriving = std::get_if<Arriving>(&job_.status);
  if (arriving == nullptr) return;
  if (placed.error && placed.error->code == Code::kCancelled) {
    emit(effect::TellRefusal{*placed.error});
    return caller_left(placed.error->message);
  }
  arriving->is_placed = true;
  if (placed.error) {
    // The kernel keeps some processes out of new cgroups, such as real-time ones.
    emit(effect::Log{formatted("job {} runs with no fence: {}", job_.id, placed.error->message)});
    emit(effect::Dismantle{job_});
    attempt().cgroup.clear();
  }
  publish(JobChange::kPlaced);
}

void Transition::on(const event::Announced& /*announced*/) {
  if (!job_.is<Arriving>()) return;
  job_.status = Waiting{};
  emit(effect::PersistOrRefuse{});
  publish(JobChange::kProgressed);
}

void Transition::on(const event::Refused& refused) {
  if (!job_.is_queued()) return;
  attempt().outcome = JobState::kFailed;
  attempt().reason = refused.error.message;
  emit(effect::TellRefusal{refused.error});
  end();
}

void Transition::on(const event::Block& /*block*/) {
  if (!job_.is<Waiting>() || job_.rules().has_client) return;
  job_.status = Blocked{};
  publish(JobChange::kDequeued);
}

void Transition::on(const event::Unblock& /*unblock*/) {
  if (!job_.is<Blocked>()) return;
  job_.status = Waiting{};
  publish(JobChange::kEnqueued);
}

/// A `run --key` that others know of keeps its place. Any other job ends.
void Transition::caller_left(const std::string& reason) {
  if (job_.is<Away>()) return;
  if (job_.spec->key.empty() || !job_.is_queued() || !job_.is_announced())
    return stop({StopCause::kCallerLeft, reason});
  emit(effect::Dismantle{job_});
  job_.attempt = {};
  job_.status = Away{now_ + context_.keep_place};
  emit(effect::Persist{.at_once = true});
  publish(JobChange::kAway);
}

// ---- Starting

void Transition::on(const event::Granted& grant) {
  if (!job_.is_queued() || job_.is<Away>()) return;
  job_.status = Starting{};
  Attempt& own = attempt();
  own.gpus = grant.gpus;
  own.cores = grant.cores;
  own.port = grant.port;
  own.fenced = grant.fenced;
  own.outer_due = grant.outer_due;
  own.reason.clear();
  own.started_at = context_.now.wall;
  own.started_steady = now_;
  if (job_.terms.time_limit) own.limit_due = now_ + *job_.terms.time_limit;
  // A booking ends on time even if it begins late, as the next booking may follow at once.
  if (job_.is_booking()) own.limit_due = now_ + job_.booked_time().second - context_.now.wall;
  publish(JobChange::kGranted);
  // A background job is not stored yet. Its supervisor runs nothing until the start is on disk with
  // that supervisor's name, so a crash before then leaves the job queued, and one after finds it.
  if (job_.rules().is_launched) return emit(effect::Launch{});
  if (job_.rules().has_client) return emit(effect::Commit{});
  job_.status = Running{};
  if (job_.rules().keeper == Keeper::kProcess) watch_supervisor();
  emit(effect::Persist{.at_once = true});
  publish(JobChange::kStarted);
}

void Transition::on(const event::Launched& launched) {
  if (!job_.has_lease()) return;
  Attempt& own = attempt();
  std::tie(own.cgroup, own.fenced, own.mark, own.output_path) =
      std::tie(launched.cgroup, launched.fenced, launched.mark, launched.output_path);
  publish(JobChange::kStarted);
}

void Transition::on(const event::SupervisorReady& ready) {
  if (!job_.is<Starting>() || job_.attempt->supervisor.pid != 0) return;
  attempt().supervisor = ready.supervisor;
  watch_supervisor();
  emit(effect::Commit{});
}

void Transition::on(const event::Committed& /*committed*/) {
  if (const auto* starting = std::get_if<Starting>(&job_.status)) {
    job_.status = Running{LimitWatch(*starting)};
    if (!job_.rules().is_launched) publish(JobChange::kStarted);
  }
  if (job_.is<Running>()) return emit(effect::TellGrant{});
  if (job_.has_lease() && job_.rules().is_launched) emit(effect::TellDone{});
}

void Transition::on(const event::StartFailed& failure) {
  constexpr int kMostFailedStarts = 3;
  const Error& error = failure.error;
  if (!job_.is_at_work()) return on(event::Committed{});
  if (job_.rules().is_launched) {
    // A full disk (kStorage) or a broken launcher (kBusy) would fail one queued job after another,
    // so the job goes back to the queue. Any other error may be the job's own, and fails it after a
    // few tries.
    if (error.code == Code::kStorage || error.code == Code::kBusy ||
        ++job_.failed_starts < kMostFailedStarts) {
      publish(JobChange::kStartFailed, error.message);
      return requeue("");
    }
    job_.failed_starts = 0;
  } else if (job_.is<Starting>()) {
    attempt().outcome = JobState::kFailed;
    attempt().reason = error.message;
    emit(effect::TellRefusal{error});
    return release();
  }
  stop({StopCause::kCannotStart, error.message});
}

void Transition::on(const event::StartDelayed& /*delayed*/) {
  if (auto* watch = part_of<LimitWatch>(job_.status)) postpone_time_limit(*watch);
}

/// A job's time counts from when its command starts.
void Transition::postpone_time_limit(LimitWatch& watch) {
  constexpr Duration kRecheck = std::chrono::milliseconds(100);
  if (!job_.terms.time_limit) return;
  attempt().limit_due = now_ + *job_.terms.time_limit;
  watch.recheck_at = now_ + std::min(*job_.terms.time_limit, kRecheck);
}

void Transition::on(const event::StartStalled& stall) {
  if (job_.is_at_work()) requeue(stall.reason);
}

/// Queues a background job again when its command has not run and never will. If `stall` gives a
/// reason, similar jobs are held back for a while.
void Transition::requeue(const std::string& stall) {
  attempt().sequel = Sequel::kRequeue;
  attempt().reason = stall;
  release();
}

// ---- The supervisor

void Transition::on(const event::SupervisorBack& back) {
  if (job_.is_queued()) return publish(JobChange::kResumed);
  const bool is_never_to_launch =
      job_.rules().is_launched && !back.has_started && job_.is<Stopping>();
  if (is_never_to_launch || job_.is<Releasing>()) return emit(effect::Acknowledge{});
  if (job_.is_at_work() && !back.has_started) emit(effect::Commit{.is_repeat = true});
}

void Transition::on(const event::Withdrawn& withdrawn) {
  if (job_.has_ended()) return;
  attempt().is_supervised = false;
  if (job_.rules().has_client) return caller_left(withdrawn.reason);
  if (job_.is<Starting>()) return requeue(withdrawn.reason);
  stop({StopCause::kCannotStart, withdrawn.reason});
}

void Transition::on(const event::Superseded& /*superseded*/) {
  // Forget the supervisor, or its new child would count as an orphan of this job and be stopped
  // with it.
  attempt().supervisor = {};
  attempt().is_supervised = false;
  if (job_.is<Stopping>()) return list_processes();
  stop({StopCause::kCallerLeft, "it was asked for again"});
}

}  // namespace gl
