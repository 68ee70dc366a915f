#include <unistd.h>

#include "daemon/log.h"
#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

Result<> kill_job(const Call& call, JobId id, bool any_user) {
  Daemon& daemon = call.daemon;
  const UserId caller = call.client.peer().uid;
  const auto job = daemon.ledger.recall(id);
  if (!job) return pass_on(job);
  if (job->uid != caller) {
    const std::string& owner = daemon.users.name(job->uid);
    if (caller != 0 && caller != ::geteuid()) {
      return fail(Code::kDenied, "job {} belongs to {}; ask them, or an admin", id, owner);
    }
    if (!any_user) {
      return fail(Code::kDenied, "job {} belongs to {}; add --any-user to stop it anyway", id,
                  owner);
    }
  }
  if (LiveJob* live = daemon.ledger.find(id)) {
    log("uid {} kills job {}", caller, id);
    daemon.lifecycle.stop(*live, JobState::kCancelled,
                          job->uid == caller ? "its owner killed it" : "an admin killed it");
  }
  return {};
}

}  // namespace

void handle(const Call& call, const protocol::KillRequest& request) {
  protocol::KillReply reply;
  for (const JobId id : request.jobs) {
    protocol::KillResult& result = reply.jobs.emplace_back();
    result.id = id;
    if (const auto killed = kill_job(call, id, request.any_user); !killed) {
      result.error = killed.error();
    }
  }
  // The signals are already sent; this only learns whether the readings are stale.
  call.daemon.when_fresh([&daemon = call.daemon, client = call.client.defer(),
                          reply](const protocol::Freshness& freshness) mutable {
    for (protocol::KillResult& result : reply.jobs) {
      if (const auto job = daemon.ledger.recall(result.id)) result.state = job->state;
    }
    reply.freshness = freshness;
    client->reply(protocol::encode_reply(reply));
  });
}

}  // namespace gl::daemon
