// Requests that change nothing.

#include "core/version.h"
#include "daemon/grant.h"
#include "daemon/requests/admission.h"
#include "daemon/views.h"

namespace gl::daemon {

void handle(const Call& call, const protocol::MachineRequest& /*request*/) {
  admit_when_cards_known(call, [](const Call& now) -> Result<> {
    protocol::MachineReply machine{.release = std::string(product_version()),
                                   .simulated = now.daemon.monitor.simulated(),
                                   .simulation = now.daemon.monitor.simulation(),
                                   .files = device_files(now.daemon.monitor, now.daemon.config)};
    for (const Gpu& gpu : now.daemon.monitor.gpus()) machine.gpus.push_back(gpu.names);
    now.client.reply(protocol::encode_reply(machine));
    return {};
  });
}

void handle(const Call& call, const protocol::OverviewRequest& request) {
  call.daemon.when_fresh(
      [&daemon = call.daemon, client = call.client.defer(), request](const auto& freshness) {
        if (client->is_open())
          client->reply(protocol::encode_reply(overview_of(daemon, freshness, request)));
      });
}

void handle(const Call& call, const protocol::EventsRequest& /*request*/) {
  call.daemon.audience.add(call.client);
}

void handle(const Call& call, const protocol::WaitRequest& request) {
  const auto job = call.daemon.ledger.recall(request.job);
  if (!job) return call.client.refuse(job.error());
  if (job->ended() || (request.until_started && job->started_at))
    return handle(call, protocol::ShowRequest{job->id});
  call.daemon.waits.add(request, call.client);
}

void handle(const Call& call, const protocol::HistoryRequest& request) {
  constexpr int kMostRows = 100'000;
  if (request.limit < 1 || request.limit > kMostRows) {
    return call.client.refuse({Code::kUsage, formatted("--limit {} is out of range; give 1 to {}",
                                                       request.limit, kMostRows)});
  }
  const auto answer = [&daemon = call.daemon, client = call.client.defer(),
                       request](std::optional<UserId> uid) {
    if (!uid && !request.user.empty()) {
      return client->refuse({Code::kUsage, formatted("there is no user {}; check the spelling",
                                                     quoted_value(request.user))});
    }
    auto jobs = daemon.ledger.history({uid, request.states, request.name, request.sweep,
                                       request.since.value_or(Duration()), request.limit});
    if (!jobs) return client->refuse(jobs.error());
    for (const Job& job : *jobs) daemon.users.name(job.uid);
    daemon.when_fresh([&daemon, client, jobs = std::move(*jobs)](const auto& /*freshness*/) {
      protocol::History history;
      for (const Job& job : jobs) history.jobs.push_back(view_of(daemon, job));
      client->reply(protocol::encode_reply(history));
    });
  };
  // After a reading, which ends the jobs that have only just finished.
  call.daemon.when_fresh([&users = call.daemon.users, answer, request,
                          caller = call.client.peer().uid](const auto& /*freshness*/) {
    if (!request.user.empty()) return users.find(request.user, answer);
    answer(request.mine ? std::optional(caller) : std::nullopt);
  });
}

void handle(const Call& call, const protocol::ShowRequest& request) {
  const auto known = call.daemon.ledger.recall(request.job);
  if (!known) return call.client.refuse(known.error());
  call.daemon.users.name(known->uid);
  call.daemon.when_fresh([&daemon = call.daemon, client = call.client.defer(),
                          id = request.job](const auto& /*freshness*/) {
    const auto job = daemon.ledger.recall(id);
    if (!job) return client->refuse(job.error());
    client->reply(protocol::encode_reply(view_of(daemon, *job)));
  });
}

}  // namespace gl::daemon
