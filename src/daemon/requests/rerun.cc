#include "daemon/requests/submission.h"

namespace gl::daemon {
namespace {

Result<> rerun(const Submitting& with, const Call& call, JobId id, const Result<Context>& context) {
  const auto old = with.journal.recall(id);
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
  if (!with.admission.find_reservation(old->parent, old->uid)) again.spec.reservation.clear();
  Job draft = draft_from(again, JobKind::kBackground, call.uid());
  draft.has_default_limit = old->has_default_limit;
  draft.task = old->task;
  return submit(with, call, std::move(draft), context);
}

}  // namespace

Result<> handle(const Submitting& with, const Call& call, const protocol::RerunRequest& request) {
  const auto context = submitters_context(call, request.submitter);
  // The job may be about to be cancelled, for a dependency that has just failed.
  call.client->defer();
  with.backlog.when_done(call.uid(), [&with, call, id = request.job, context] {
    call.refuse_if_failed(rerun(with, call, id, context));
  });
  return {};
}

}  // namespace gl::daemon
