#include "daemon/requests/requests.h"
#include "daemon/views.h"

namespace gl::daemon {
namespace {

// After a reading, which ends the jobs that have only just finished.
void answer(Daemon& daemon, const std::shared_ptr<Connection>& client,
            const store::HistoryFilter& filter, bool await_names) {
  daemon.when_fresh(*client, [&daemon, client, filter, await_names](const auto& /*freshness*/) {
    const auto jobs = daemon.ledger.history(filter);
    if (!jobs) return client->refuse(jobs.error());
    protocol::History history;
    for (const Job& job : *jobs) history.jobs.push_back(view_of(daemon, job));
    // They are read again rather than kept meanwhile, for as many clients as may be asking.
    if (await_names && daemon.users.busy()) return answer(daemon, client, filter, false);
    client->reply(protocol::encode_reply(history));
  });
}

}  // namespace

void handle(const Call& call, const protocol::HistoryRequest& request) {
  constexpr int kMostRows = 100'000;
  if (request.limit < 1 || request.limit > kMostRows) {
    return call.client.refuse({Code::kUsage, formatted("--limit {} is out of range; give 1 to {}",
                                                       request.limit, kMostRows)});
  }
  const auto for_user = [&daemon = call.daemon, client = call.client.defer(),
                         request](std::optional<UserId> uid) {
    if (!uid && !request.user.empty()) {
      return client->refuse({Code::kUsage, formatted("there is no user {}; check the spelling",
                                                     quoted_value(request.user))});
    }
    answer(daemon, client,
           {uid, request.states, request.name, request.sweep, request.since.value_or(Duration()),
            request.limit},
           true);
  };
  if (!request.user.empty()) return call.daemon.users.find(request.user, for_user);
  for_user(request.mine ? std::optional(call.client.peer().uid) : std::nullopt);
}

}  // namespace gl::daemon
