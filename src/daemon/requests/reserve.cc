#include "daemon/requests/admission.h"

namespace gl::daemon {

void handle(const Call& call, const protocol::ReserveRequest& request) {
  admit_when_cards_known(call, [request](const Call& now) -> Result<> {
    Job draft = draft_from(request.job);
    draft.kind = JobKind::kReservation;
    draft.uid = now.client.peer().uid;
    draft.spec.edit().command = "(reserved)";
    now.daemon.users.name(draft.uid);
    const auto job = complete_job(now, std::move(draft));
    if (!job) return pass_on(job);
    return store_and_queue(now, {*job}, reply_for(now.daemon, *job));
  });
}

}  // namespace gl::daemon
