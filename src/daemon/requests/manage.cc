// Requests that change jobs: kill, hold, release, extend, priority and promote.

#include <unistd.h>

#include <algorithm>

#include "daemon/log.h"
#include "daemon/requests/requests.h"
#include "os/clock.h"

namespace gl::daemon {
namespace {

using Change = std::function<Result<>(const Job&)>;

Result<> check_right(const Call& call, const Job& job, bool any_user) {
  const UserId caller = call.client.peer().uid;
  if (job.uid == caller) return {};
  const std::string& owner = call.daemon.users.name(job.uid);
  if (!is_admin(call))
    return fail(Code::kDenied, "job {} belongs to {}; ask them, or an admin", job.id, owner);
  if (!any_user)
    return fail(Code::kDenied, "job {} belongs to {}; add --any-user if you mean it", job.id,
                owner);
  return {};
}

/// Applies the change to each job, and reports on each once all of it is on disk.
void change_each(const Call& call, const std::vector<JobId>& ids, bool any_user,
                 const Change& change) {
  Daemon& daemon = call.daemon;
  const size_t most = std::max<size_t>(100'000, daemon.ledger.jobs().size());
  if (ids.size() > most)
    return call.client.refuse(
        {Code::kUsage, formatted("a request may name {} jobs; send the rest in another", most)});
  protocol::Outcomes reply;
  std::set<JobId> done;  // A sweep that is named again and again would take long.
  for (const JobId id : ids) {
    const auto job = daemon.ledger.recall(id);
    auto changed = job ? check_right(call, *job, any_user) : pass_on(job);
    if (changed && done.insert(id).second) changed = change(*job);
    reply.jobs.push_back({.id = id});
    if (!changed) reply.jobs.back().error = changed.error();
  }
  daemon.ledger.save_promise();
  daemon.ledger.sync([&daemon, client = call.client.defer(),
                      reply](const Result<>& synced) mutable {
    if (!synced) reply.warnings.push_back(kInForceButUnstored + synced.error().message);
    daemon.when_fresh(
        *client, [&daemon, client, reply = reply](const protocol::Freshness& freshness) mutable {
          for (protocol::JobOutcome& outcome : reply.jobs) {
            const auto job = daemon.ledger.recall(outcome.id);
            if (!job) continue;
            outcome.state = job->state;
            outcome.time_limit = job->terms.time_limit;
          }
          reply.freshness = freshness;
          client->reply(protocol::encode_reply(reply));
        });
  });
}

/// Calls `act` on the job if it is active, or on each active task if it is a sweep.
void for_each_part(Daemon& daemon, const Job& job, const std::function<void(LiveJob&)>& act) {
  for (const JobId id :
       job.kind == JobKind::kSweep ? daemon.backlog.tasks_of(job) : std::vector{job.id}) {
    if (LiveJob* part = daemon.ledger.find(id)) act(*part);
  }
}

Result<> check_active(const Job& job) {
  if (!job.ended()) return {};
  return fail(Code::kUsage, "job {} has already ended ({}); 'gpuq rerun {}' submits it again",
              job.id, name_of(job.state), job.id);
}

Result<> check_extension(const Daemon& daemon, const Job& job, Duration by) {
  if (auto active = check_active(job); !active) return active;
  if (!job.terms.time_limit)
    return fail(Code::kUsage, "job {} has no time limit, so it needs no more", job.id);
  if (job.phase >= Phase::kStopping)
    return fail(Code::kUsage, "job {} is already ending; rerun it with more --time", job.id);
  const Duration most = daemon.accounts.time_limits(job).most.value_or(kLongestDuration);
  if (*job.terms.time_limit + by <= most) return {};
  if (*job.terms.time_limit >= most)
    return fail(Code::kImpossible,
                "job {} has the maximum of {} already; have it save its work, and submit the rest "
                "with --after-any",
                job.id, format_duration(most));
  return fail(Code::kImpossible,
              "job {} has {}, and {} more is above the maximum of {}; ask for at most {}", job.id,
              format_duration(*job.terms.time_limit), format_duration(by), format_duration(most),
              format_duration(most - *job.terms.time_limit));
}

Result<> check_promises(Daemon& daemon, const Job& job, Duration by) {
  if (job.state != JobState::kRunning) return {};
  const auto [leeway, waiter] = daemon.dispatcher.leeway(job);
  if (by <= leeway) return {};
  const Duration most = std::chrono::floor<std::chrono::seconds>(leeway);
  return fail(
      Code::kBusy,
      "job {} cannot have {} more, as job {} has been promised its GPUs; ask {}an admin for "
      "--force",
      job.id, format_duration(by), waiter,
      most > Duration::zero() ? formatted("for at most {}, or ", format_duration(most)) : "");
}

/// Applies a change of rank to a queued job, or to the queued tasks of a sweep.
Result<> rerank(Daemon& daemon, const Job& job, const std::function<void(Job&)>& change) {
  if (auto active = check_active(job); !active) return active;
  if (job.kind != JobKind::kSweep && job.state == JobState::kRunning)
    return fail(Code::kUsage, "job {} is already running, so it has no place in the queue", job.id);
  for_each_part(daemon, job, [&](LiveJob& part) {
    change(part);
    daemon.ledger.lines().update(part);
    daemon.ledger.save_later(part);
  });
  daemon.dispatcher.reschedule();
  return {};
}

}  // namespace

void handle(const Call& call, const protocol::KillRequest& request) {
  Daemon& daemon = call.daemon;
  const UserId caller = call.client.peer().uid;
  std::vector<JobId> ids = request.jobs;
  if (request.mine) {
    for (const auto& [id, job] : daemon.ledger.jobs()) {
      if (job.uid == caller && job.sweep == 0 && job.kind != JobKind::kExternal) ids.push_back(id);
    }
  }
  change_each(call, ids, request.any_user, [&](const Job& job) -> Result<> {
    if (job.kind == JobKind::kExternal && !job.ended() && !(request.any_user && is_admin(call)))
      return fail(Code::kDenied, "job {} is Grid Engine's ({}); stop it with qdel", job.id,
                  job.spec->name);
    if (!job.ended()) log("uid {} kills job {}", caller, job.id);
    for_each_part(daemon, job, [&](LiveJob& part) {
      part.killed = true;
      if (!part.has_client()) daemon.ledger.save_later(part);
      daemon.lifecycle.stop(part, JobState::kCancelled,
                            job.uid == caller ? "its owner killed it" : "an admin killed it");
    });
    return {};
  });
}

void handle(const Call& call, const protocol::HoldRequest& request) {
  Daemon& daemon = call.daemon;
  change_each(call, request.jobs, request.any_user, [&](const Job& job) -> Result<> {
    if (auto active = check_active(job); !active) return active;
    if (job.has_client())
      return fail(Code::kUsage, "job {} is not a background job; Ctrl-Z holds a waiting run",
                  job.id);
    if (job.kind != JobKind::kSweep && job.state == JobState::kRunning) {
      return fail(Code::kUsage, "job {} is already running; 'gpuq kill {}' stops it", job.id,
                  job.id);
    }
    if (job.kind == JobKind::kSweep)
      daemon.backlog.set_held(daemon.ledger.jobs().at(job.id), !request.release);
    for_each_part(daemon, job, [&](LiveJob& part) {
      if (part.state == JobState::kQueued) daemon.backlog.set_held(part, !request.release);
    });
    return {};
  });
}

void handle(const Call& call, const protocol::ExtendRequest& request) {
  if (request.by <= Duration::zero())
    return call.client.refuse({Code::kUsage, "the extra time must be above zero, like 2h"});
  if (const auto allowed = request.force ? require_admin(call, "break a promise") : Result<>();
      !allowed)
    return call.client.refuse(allowed.error());
  Daemon& daemon = call.daemon;
  const auto extend = [&](LiveJob& job) {
    if (!check_extension(daemon, job, request.by) || !job.terms.time_limit) return;
    *job.terms.time_limit += request.by;
    if (job.limit_due) *job.limit_due += request.by;
    job.warned = job.limit_notified = false;
    daemon.lifecycle.watch_time_limit(job);
    daemon.ledger.lines().update(job);
    daemon.ledger.save_later(job);
  };
  change_each(call, request.jobs, request.any_user, [&](const Job& job) -> Result<> {
    if (auto allowed = check_extension(daemon, job, request.by); !allowed) return allowed;
    if (job.kind == JobKind::kSweep) extend(daemon.ledger.jobs().at(job.id));
    // One by one, as each may use up the GPUs that the first waiter can do without.
    Result<> outcome;
    for_each_part(daemon, job, [&](LiveJob& part) {
      const auto allowed = request.force ? Result<>() : check_promises(daemon, part, request.by);
      if (allowed) extend(part);
      if (outcome) outcome = allowed;
    });
    daemon.dispatcher.reschedule();
    return outcome;
  });
}

void handle(const Call& call, const protocol::PriorityRequest& request) {
  change_each(call, request.jobs, request.any_user, [&](const Job& job) {
    return rerank(call.daemon, job, [&](Job& part) { part.terms.priority = request.priority; });
  });
}

void handle(const Call& call, const protocol::PromoteRequest& request) {
  if (const auto allowed = require_admin(call, "move a job past other people's"); !allowed)
    return call.client.refuse(allowed.error());
  change_each(call, request.jobs, true, [&](const Job& job) {
    log("uid {} promotes job {}", call.client.peer().uid, job.id);
    return rerank(call.daemon, job, [](Job& part) { part.promoted = true; });
  });
}

}  // namespace gl::daemon
