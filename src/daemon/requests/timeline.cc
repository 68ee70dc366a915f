// `plan` and `past`: what is on each GPU after now, and before.

#include "daemon/requests/requests.h"
#include "store/history.h"

namespace gl::daemon {
namespace {

void name_users(UserNames& users, protocol::Lanes& lanes) {
  for (auto& [uuid, spans] : lanes) {
    for (protocol::Span& span : spans) {
      if (span.uid) span.user = users.name(*span.uid);
    }
  }
}

void send_past(const Browsing& with, const Call& call, Duration since, protocol::Past past) {
  with.downtimes.update();
  with.downtimes.add_to(past.lanes, since);
  name_users(with.users, past.lanes);
  if (!with.users.busy()) return call.reply(past);
  // This waits for the names that are being looked up.
  with.readings.when_fresh(*call.client, [&with, call, past](const auto& /*freshness*/) mutable {
    name_users(with.users, past.lanes);
    call.reply(past);
  });
}

}  // namespace

Result<> handle(const Browsing& with, const Call& call, const protocol::PlanRequest& /*request*/) {
  with.readings.when_settled(*call.client, [&with, call] {
    protocol::Plan plan = with.views.plan();
    name_users(with.users, plan.lanes);
    call.reply(plan);
  });
  return {};
}

Result<> handle(const Browsing& with, const Call& call, const protocol::PastRequest& request) {
  const Duration now = with.clock.now().wall;
  const Duration since = std::max(request.since, now - protocol::kTimelineReach);
  (void)with.journal.write();
  with.off_loop.run(
      *call.client, [&with, since, now] { return store::read_runs(with.database, since, now); },
      [&with, call, since](Result<protocol::Lanes> runs) {
        if (!runs) return call.refuse_if_failed(cannot_read(runs.error()));
        send_past(with, call, since, {std::move(*runs)});
      });
  return {};
}

}  // namespace gl::daemon
