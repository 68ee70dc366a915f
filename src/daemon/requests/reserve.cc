#include "daemon/requests/booking.h"
#include "daemon/requests/submission.h"
#include "daemon/runtime/user_lookup.h"
#include "os/clock.h"

namespace gl::daemon {
namespace {

Result<> admit_reservation(const Submitting& with, const Call& call, const JobRequest& request,
                           UserId owner) {
  Job draft = draft_from(request, JobKind::kReservation, owner);
  draft.spec.edit().command = draft.is_booking() ? "(booked)" : "(reserved)";
  if (auto checked = with.admission.check(call, draft); !checked) return checked;
  auto notes = draft.is_booking() ? book(with, call, draft, os::wall_time()) : Strings();
  const auto job = notes ? with.admission.number(std::move(draft)) : pass_on(notes);
  if (!job) return pass_on(job);
  return store_and_queue(with, call, *job, {}, std::move(*notes));
}

}  // namespace

Result<> handle(const Submitting& with, const Call& call, const protocol::ReserveRequest& request) {
  const auto admit_for = [&with, call, request](std::optional<UserId> owner) {
    if (!owner) return call.refuse_if_failed(no_such_user(request.user));
    with.admission.when_ready(call, 1, [&with, call, job = request.job, owner = *owner] {
      return admit_reservation(with, call, job, owner);
    });
  };
  if (request.user.empty()) {
    admit_for(call.uid());
    return {};
  }
  if (auto allowed = call.require_admin("reserve GPUs for another user"); !allowed) return allowed;
  with.off_loop.run(
      *call.client, [name = request.user] { return find_user(name); }, admit_for);
  return {};
}

}  // namespace gl::daemon
