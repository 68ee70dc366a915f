// `priority`, and an admin's `promote`.

#include "daemon/requests/bulk_change.h"
#include "daemon/runtime/log.h"

namespace gl::daemon {
namespace {

Result<> check_has_place(const Job& job) {
  if (!job.has_lease()) return check_active(job);
  return fail(Code::kUsage, "job {} is already running, so it has no place in the queue", job.id);
}

}  // namespace

Result<> handle(const Changing& with, const Call& call, const protocol::PriorityRequest& request) {
  const auto set_priority = [&with, priority = request.priority](const Job& job) -> Result<> {
    Terms terms = job.terms;
    terms.priority = priority;
    with.engine.send(job.id, event::Adjusted{terms, job.promoted});
    return {};
  };
  return change_each(with, call, {request.jobs, request.any_user, check_has_place, set_priority});
}

Result<> handle(const Changing& with, const Call& call, const protocol::PromoteRequest& request) {
  if (auto allowed = call.require_admin("move a job past other people's"); !allowed) return allowed;
  const auto check = [caller = call.uid()](const Job& job) {
    auto has_place = check_has_place(job);
    if (has_place) log("uid {} promotes job {}", caller, job.id);
    return has_place;
  };
  const auto promote = [&with](const Job& job) -> Result<> {
    with.engine.send(job.id, event::Adjusted{job.terms, true});
    return {};
  };
  return change_each(with, call, {request.jobs, true, check, promote});
}

}  // namespace gl::daemon
