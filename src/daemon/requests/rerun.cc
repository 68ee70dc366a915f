#include "daemon/requests/submission.h"

namespace gl::daemon {
namespace {

Result<> rerun(const Submitting& with, const Call& call, const protocol::RerunRequest& request) {
  const auto old = with.journal.recall(request.job);
  if (!old) return pass_on(old);
  if (old->uid != call.uid())
    return fail(Code::kDenied, "job {} is not yours; submit its command yourself", old->id);
  if (!old->rules().is_submitted) {
    return fail(Code::kUsage,
                "job {} was not submitted, so it cannot be rerun; ask for it as you did before",
                old->id);
  }
  if (!old->has_ended())
    return fail(Code::kUsage, "job {} has not ended; wait for it, or kill it first", old->id);

  JobRequest again{*old->spec, old->terms};
  again.spec.key.clear();
  again.spec.conditions = {};
  again.terms.held = false;
  Job draft = draft_from(again, JobKind::kBackground, call.uid());
  draft.task = old->task;
  return submit(with, call, std::move(draft), request.submitter);
}

}  // namespace

Result<> handle(const Submitting& with, const Call& call, const protocol::RerunRequest& request) {
  // The job may be about to be cancelled, for a dependency that has just failed.
  call.client->defer();
  with.backlog.when_done(
      call.uid(), [&with, call, request] { call.refuse_if_failed(rerun(with, call, request)); });
  return {};
}

}  // namespace gl::daemon
