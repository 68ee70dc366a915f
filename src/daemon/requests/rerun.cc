#include "daemon/requests/rerun.h"

#include "daemon/requests/submit.h"

namespace gl::daemon {
namespace {

Result<> rerun(const Submitting& with, const Call& call, const protocol::RerunRequest& request,
               const Result<Context>& context) {
  auto old = recall_for_rerun(with, call, request.job);
  if (!old) return pass_on(old);
  if (!old->has_ended()) {
    return fail(Code::kUsage, "job {} has not ended; wait for it, or kill it first{}", old->id,
                old->is_sweep() ? ", or add --failed for the tasks that have failed so far" : "");
  }
  leave_ended_reservation(with, *old);
  if (request.change != RequestChange())
    old = with.admission.revise(call.config, *old, request.change);
  if (!old) return pass_on(old);

  JobRequest again{*old->spec, old->terms};
  again.spec.key.clear();
  again.spec.conditions = {request.after, request.after_any, std::nullopt, request.after_failure};
  if (old->sweep_id != 0 && again.spec.script.is_batch()) {
    const auto sweep = with.journal.recall(old->sweep_id);
    if (!sweep) return pass_on(sweep);
    again.spec.script.batch.text = sweep->spec->script.batch.text;
  }
  again.spec.python = request.submitter.python;
  if (!request.agent.empty()) again.spec.agent = request.agent;
  again.terms.held = false;
  Job draft = draft_from(again, JobKind::kBackground, call.uid());
  draft.has_default_limit = old->has_default_limit;
  draft.task = old->task;
  return submit(with, call, std::move(draft), context,
                python_warnings(*old, request.submitter.python));
}

}  // namespace

Result<Job> recall_for_rerun(const Submitting& with, const Call& call, JobId id) {
  auto job = with.journal.recall(id);
  if (!job) return job;
  if (job->uid != call.uid())
    return fail(Code::kDenied, "job {} is not yours; submit its command yourself", id);
  if (!job->rules().is_submitted) {
    return fail(Code::kUsage,
                "job {} was not submitted, so it cannot be rerun; ask for it as you did before",
                id);
  }
  return job;
}

void leave_ended_reservation(const Submitting& with, Job& job) {
  if (job.parent == 0 || with.admission.find_reservation(job.parent, job.uid)) return;
  job.parent = 0;
  job.spec.edit().reservation.clear();
}

Result<> handle(const Submitting& with, const Call& call, const protocol::RerunRequest& request) {
  const auto context = submitters_context(call, request.submitter);
  // The job may be about to be cancelled, for a dependency that has just failed.
  call.client->defer();
  with.backlog.when_done(call.uid(), [&with, call, request, context] {
    with.admission.when_ready(
        call, 0, [&with, call, request, context] { return rerun(with, call, request, context); });
  });
  return {};
}

}  // namespace gl::daemon
