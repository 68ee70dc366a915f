#include "daemon/requests/submission.h"

namespace gl::daemon {

Result<> handle(const Submitting& with, const Call& call, const protocol::ReserveRequest& request) {
  with.admission.when_ready(call, 1, [&with, call, request]() -> Result<> {
    Job draft = draft_from(request.job, JobKind::kReservation, call.uid());
    draft.spec.edit().command = "(reserved)";
    auto job = with.admission.complete(call, std::move(draft));
    if (!job) return pass_on(job);
    return store_and_queue(with, call, *job);
  });
  return {};
}

}  // namespace gl::daemon
