// What a supervisor says about its own job.

#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

constexpr size_t kLongestReason = 1024;

/// The job, if the caller is the very process that asked for it.
Result<Job> own_job(const Call& call, JobId id) {
  auto job = call.daemon.ledger.recall(id);
  if (!job) return job;
  const LiveJob* live = call.daemon.ledger.find(id);
  if (live != nullptr && live->kind != JobKind::kConnection &&
      live->client.lock().get() == &call.client) {
    return job;
  }
  // A background supervisor's first connection is made by the daemon, so it has no peer's pid.
  const auto caller = os::inspect_process(job->has_client() ? call.client.peer().pid : call.writer);
  if (job->uid != call.client.peer().uid || !caller || caller->id != job->supervisor) {
    return fail(Code::kDenied, "job {} is supervised by another process", id);
  }
  return job;
}

void send_done(const Call& call, const Job& job) {
  const std::string done = protocol::encode_event(done_event(job));
  if (job.has_client()) return call.client.reply(done);
  // Until the end is stored, only the supervisor could tell the next daemon of it.
  (void)call.daemon.ledger.flush();
  call.daemon.ledger.once_stored([client = call.client.defer(), done] { client->reply(done); });
}

void reconnect(const Call& call, LiveJob& job) {
  job.client = call.client.weak_from_this();
  call.daemon.lifecycle.entrust_stop(job);
}

}  // namespace

void handle(const Call& call, const protocol::ResumeRequest& request) {
  const auto job = own_job(call, request.job);
  if (!job) return call.client.refuse(job.error());
  LiveJob* live = call.daemon.ledger.find(request.job);
  if (live == nullptr) return send_done(call, *job);
  reconnect(call, *live);
  live->wants_updates = request.updates;
  const bool never_to_launch =
      !live->has_client() && !request.started && live->phase == Phase::kStopping;
  if (never_to_launch || live->phase == Phase::kReleasing) return send_done(call, *live);
  if (!request.started) call.daemon.dispatcher.resume(*live);
}

void handle(const Call& call, const protocol::BeginRequest& request) {
  LiveJob* job = call.daemon.ledger.find(request.job);
  if (job == nullptr || job->has_client() || job->client.lock().get() != &call.client ||
      job->supervisor.pid != 0) {
    return call.client.refuse(
        {Code::kDenied, formatted("job {} is not waiting for this supervisor", request.job)});
  }
  os::Fd pidfd = os::open_pidfd(call.writer);
  const auto supervisor = os::inspect_process(call.writer);
  if (!pidfd || !supervisor || job->phase != Phase::kCommand) return call.client.close();
  job->supervisor = supervisor->id;
  call.daemon.lifecycle.watch_supervisor(*job, std::move(pidfd));
  call.daemon.dispatcher.resume(*job);
}

void handle(const Call& call, const protocol::WithdrawRequest& request) {
  const std::string reason = request.reason.substr(0, kLongestReason);
  Ledger& ledger = call.daemon.ledger;
  std::vector<JobId> candidates(ledger.has_client().begin(), ledger.has_client().end());
  candidates.insert(candidates.end(), ledger.running().begin(), ledger.running().end());
  for (const JobId id : candidates) {
    LiveJob& job = ledger.jobs().at(id);
    if (job.kind == JobKind::kConnection || job.client.lock().get() != &call.client) continue;
    job.client.reset();
    job.tracking().supervisor_exit.reset();
    if (job.has_client()) {
      call.daemon.lifecycle.abandon(job, reason);
    } else if (job.phase == Phase::kCommand && job.tracking().awaits_launch) {
      call.daemon.lifecycle.put_back(job, reason);
    } else {
      call.daemon.lifecycle.stop(job, JobState::kFailed, reason);
    }
    break;
  }
  call.client.reply(protocol::encode_event(protocol::Done{JobState::kCancelled, reason}));
}

// It has no answer, as a `resume` or `finish` follows.
void handle(const Call& call, const protocol::UnstoredStop& request) {
  if (request.outcome == JobState::kQueued || request.outcome == JobState::kRunning)
    return call.client.refuse(
        {Code::kBadRequest, "a stopped job's outcome must be an ended state"});
  LiveJob* live = call.daemon.ledger.find(request.job);
  if (live == nullptr || live->kind != JobKind::kBackground || !own_job(call, request.job)) return;
  call.daemon.lifecycle.restore_stop(*live, request.outcome,
                                     request.reason.substr(0, kLongestReason));
}

void handle(const Call& call, const protocol::FinishRequest& request) {
  auto job = own_job(call, request.job);
  if (!job) return call.client.refuse(job.error());
  if (!job->started_at) {
    return call.client.refuse({Code::kBadRequest, formatted("job {} has not started", job->id)});
  }
  protocol::FinishRequest report = request;
  report.reason = request.reason.substr(0, kLongestReason);
  if (LiveJob* live = call.daemon.ledger.find(request.job)) {
    reconnect(call, *live);
    return call.daemon.lifecycle.on_command_end(*live, report);
  }
  // The job has ended without it, while its supervisor was suspended or cut off.
  if (!job->exit_code) {
    record_exit(*job, report);
    job->state = job->outcome.value_or(job->state);
    (void)call.daemon.ledger.save(*job);
  }
  send_done(call, *job);
}

}  // namespace gl::daemon
