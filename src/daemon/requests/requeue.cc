#include "daemon/requests/bulk_change.h"
#include "daemon/runtime/log.h"

namespace gl::daemon {
namespace {

Result<> check_requeueable(const Job& job) {
  if (auto running = check_running(job); !running) return running;
  if (!job.rules().is_submitted)
    return fail(Code::kUsage, "job {} is not a background job, so it cannot begin again", job.id);
  if (job.spec->script.batch.restart == Restart::kForbidden)
    return fail(Code::kUsage, "job {} was submitted with --no-requeue; submit it anew", job.id);
  return {};
}

}  // namespace

Result<> handle(const Changing& with, const Call& call, const protocol::RequeueRequest& request) {
  const auto restart = [&with, caller = call.uid()](const Job& job) -> Result<> {
    // Each attempt is stored, and a script that requeues itself at once would never stop.
    constexpr int kMostRestarts = 1000;
    if (!job.has_lease()) return {};
    if (job.attempt->sequel == Sequel::kEnd)
      return fail(Code::kUsage, "job {} is being stopped for good; submit it anew", job.id);
    if (job.attempt->number > kMostRestarts)
      return fail(Code::kImpossible, "job {} has begun again {} times; submit it anew", job.id,
                  kMostRestarts);
    log("uid {} requeues job {}", caller, job.id);
    with.engine.send(job.id, event::RestartRequested{job.uid == caller ? "its owner requeued it"
                                                                       : "an admin requeued it"});
    return {};
  };
  return change_each(with, call, {request.jobs, request.any_user, check_requeueable, restart});
}

}  // namespace gl::daemon
