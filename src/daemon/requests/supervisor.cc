// What a supervisor says about its own job. Most of it is answered by events, and not by a reply.

#include "daemon/jobs/grant.h"
#include "daemon/requests/requests.h"
#include "launch/memory_notes.h"

namespace gl::daemon {
namespace {

constexpr size_t kLongestReason = 1024;

bool is_client_of(const Supervising& with, const Call& call, JobId id) {
  const JobClient* client = with.engine.client_of(id);
  return client != nullptr && client->connection() == call.client;
}

/// The job, if the caller is the very process that supervises it.
Result<Job> own_job(const Supervising& with, const Call& call, JobId id) {
  auto job = with.journal.recall(id);
  if (!job || is_client_of(with, call, id)) return job;
  // A background supervisor's first connection is made by the daemon, so it has no peer's pid.
  const auto caller = os::inspect_process(job->rules().has_client ? call.pid() : call.writer);
  if (job->rules().keeper != Keeper::kSupervisor || job->uid != call.uid() || !caller ||
      caller->id != job->attempt->supervisor)
    return fail(Code::kDenied, "job {} is supervised by another process", id);
  return job;
}

Result<> send_done(const Supervising& with, const Call& call, const Job& ended) {
  const auto send = [client = call.client->defer(), done = done_event(ended)] {
    client->reply(protocol::encode_event(done));
  };
  if (ended.rules().has_client) {
    send();
  } else {
    // Until the end is stored, only the supervisor could tell the next daemon of it.
    (void)with.journal.write();
    with.journal.once_written(send);
  }
  return {};
}

/// Where a cgroup counts the job's memory, the kernel's record replaces the supervisor's guess.
void add_memory_note(const Supervising& with, const Call& call, const Job& job,
                     std::string& reason) {
  if (!with.controllers.has_memory() || job.attempt->cgroup.empty()) return;
  launch::drop_host_memory_guess(reason);
  const std::string note = with.controllers.out_of_memory_note(job);
  if (note.empty()) return;
  append_clause(reason, note);
  SupervisorClient(*call.client).tell(protocol::Warned{note});
}

}  // namespace

Result<> handle(const Supervising& with, const Call& call, const protocol::BeginRequest& request) {
  const Job* job = with.table.find(request.job);
  if (job == nullptr || !job->rules().is_launched || !is_client_of(with, call, job->id) ||
      job->attempt->supervisor.pid != 0)
    return fail(Code::kDenied, "job {} is not waiting for this supervisor", request.job);
  const auto supervisor = os::inspect_process(call.writer);
  if (supervisor && job->is<Starting>()) {
    with.engine.send(job->id, event::SupervisorReady{supervisor->id});
  } else {
    call.client->close();
  }
  return {};
}

Result<> handle(const Supervising& with, const Call& call, const protocol::ResumeRequest& request) {
  const auto job = own_job(with, call, request.job);
  if (!job) return pass_on(job);
  if (job->has_ended()) return send_done(with, call, *job);
  with.engine.set_client(job->id,
                         std::make_shared<SupervisorClient>(*call.client, request.updates));
  with.engine.send(job->id, event::SupervisorBack{request.started});
  return {};
}

Result<> handle(const Supervising& with, const Call& call,
                const protocol::WithdrawRequest& request) {
  const std::string reason = request.reason.substr(0, kLongestReason);
  JobId own = 0;
  for (const auto* jobs : {&with.table.with_clients(), &with.table.leased()}) {
    for (const auto& [id, job] : *jobs) {
      if (is_client_of(with, call, id)) own = id;
    }
  }
  if (own != 0) {
    with.engine.set_client(own, nullptr);
    with.engine.send(own, event::Withdrawn{reason});
  }
  call.client->reply(protocol::encode_event(protocol::Done{JobState::kCancelled, reason}));
  return {};
}

// It has no answer, as a `resume` or `finish` follows.
Result<> handle(const Supervising& with, const Call& call, const protocol::UnstoredStop& request) {
  if (request.outcome == JobState::kQueued || request.outcome == JobState::kRunning)
    return fail(Code::kBadRequest, "a stopped job's outcome must be an ended state");
  if (const auto job = own_job(with, call, request.job); job && job->rules().is_launched) {
    with.engine.send(job->id,
                     event::StopRestored{request.outcome, request.reason.substr(0, kLongestReason),
                                         request.preempted});
  }
  return {};
}

Result<> handle(const Supervising& with, const Call& call, const protocol::FinishRequest& request) {
  const auto job = own_job(with, call, request.job);
  if (!job) return pass_on(job);
  if (!job->attempt->started_at) return fail(Code::kBadRequest, "job {} has not started", job->id);
  event::CommandExited exit{request.exit_code, request.reason.substr(0, kLongestReason),
                            request.tree_empty, request.at};
  if (job->has_ended()) return send_done(with, call, with.engine.amend(*job, exit));
  with.engine.set_client(job->id, std::make_shared<SupervisorClient>(*call.client));
  if (!job->attempt->exit_code) add_memory_note(with, call, *job, exit.reason);
  with.engine.send(job->id, exit);
  return {};
}

}  // namespace gl::daemon
