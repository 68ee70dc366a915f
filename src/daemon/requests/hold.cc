#include "daemon/requests/bulk_change.h"

namespace gl::daemon {
namespace {

Result<> check_holdable(const Job& job) {
  if (auto active = check_active(job); !active) return active;
  if (!job.rules().is_ours && job.is_queued())
    return fail(Code::kUsage, "job {} is Grid Engine's ({}); hold it with qhold", job.id,
                job.spec->name);
  if (job.rules().has_client && job.rules().is_ours)
    return fail(Code::kUsage, "job {} is not a background job; Ctrl-Z holds a waiting run", job.id);
  if (job.is_booking())
    return fail(Code::kUsage,
                "job {} is a booking, which keeps its time; 'gpuq kill {}' cancels it", job.id,
                job.id);
  if (job.has_lease())
    return fail(Code::kUsage, "job {} is already running; 'gpuq kill {}' stops it", job.id, job.id);
  return {};
}

}  // namespace

Result<> handle(const Changing& with, const Call& call, const protocol::HoldRequest& request) {
  const auto set_held = [&with, held = !request.release](const Job& job) -> Result<> {
    Terms terms = job.terms;
    terms.held = held;
    if (!job.has_lease()) with.engine.send(job.id, event::Adjusted{terms, job.promoted});
    return {};
  };
  return change_each(with, call, {request.jobs, request.any_user, check_holdable, set_held});
}

}  // namespace gl::daemon
