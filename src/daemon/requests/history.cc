#include "store/history.h"

#include "daemon/report/job_view.h"
#include "daemon/requests/requests.h"

namespace gl::daemon {
namespace {

struct HistoryPage {
  std::string reply;
  std::set<UserId> unnamed;  ///< The users that it gives by number.
};

/// Not for the loop: a filter may have to read every row.
HistoryPage read_page(const Reporting& with, const store::HistoryFilter& filter,
                      const std::map<UserId, std::string>& names, bool simulated) {
  HistoryPage page;
  const auto name_of = [&](UserId uid) {
    const auto name = names.find(uid);
    if (name != names.end()) return name->second;
    page.unnamed.insert(uid);
    return std::to_string(uid);
  };
  const auto jobs = store::read_history(with.database, filter, name_of);
  if (!jobs) return {protocol::encode_error(cannot_read(jobs.error()).value())};
  protocol::History history;
  for (const Job& job : *jobs) {
    history.jobs.push_back(outline_of(job, name_of(job.uid), simulated));
    add_details(job, with.files, history.jobs.back());
  }
  page.reply = protocol::encode_reply(history);
  return page;
}

void send_history(const Reporting& with, const Call& call, const store::HistoryFilter& filter,
                  bool is_first_try) {
  const auto send = [&with, call, filter, is_first_try](HistoryPage page) {
    for (const UserId uid : page.unnamed) with.users.name(uid);
    // The rows are read again rather than kept meanwhile, as many clients may be asking.
    if (is_first_try && !page.unnamed.empty()) return send_history(with, call, filter, false);
    call.client->reply(std::move(page.reply));
  };
  // After a reading, which ends the jobs that have only just finished.
  with.readings.when_fresh(*call.client, [&with, call, filter, send](const auto& /*freshness*/) {
    (void)with.journal.write();
    with.off_loop.run(
        *call.client,
        [&with, filter, names = with.users.snapshot(), simulated = with.gpus.simulated()] {
          return read_page(with, filter, names, simulated);
        },
        send);
  });
}

}  // namespace

Result<> handle(const Reporting& with, const Call& call, const protocol::HistoryRequest& request) {
  constexpr int kMostRows = 100'000;
  if (request.limit < 1 || request.limit > kMostRows)
    return fail(Code::kUsage, "--limit {} is out of range; give 1 to {}", request.limit, kMostRows);
  if (request.jobs.size() > kMostRows)
    return fail(Code::kUsage, "a request may name {} jobs; send the rest in another", kMostRows);
  const auto words = protocol::SearchWords::parse(request.text);
  if (!words) return pass_on(words);
  const auto for_user = [&with, call, request, words](std::optional<UserId> uid) {
    if (!uid && !request.user.empty()) return call.refuse_if_failed(no_such_user(request.user));
    if (uid) with.users.name(*uid);
    send_history(with, call,
                 {uid, request.states, request.name, request.sweep,
                  request.since.value_or(Duration()), request.limit, request.agent, request.folded,
                  request.submitted, request.jobs, *words, request.skip},
                 true);
  };
  call.client->defer();
  if (request.user.empty()) {
    for_user(request.mine ? std::optional(call.uid()) : std::nullopt);
  } else {
    with.users.find(request.user, for_user);
  }
  return {};
}

}  // namespace gl::daemon
