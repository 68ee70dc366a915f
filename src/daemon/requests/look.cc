// Requests that change nothing.

#include "base/version.h"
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
  call.daemon.when_fresh(call.client, [&daemon = call.daemon, client = call.client.defer(),
                                       request](const auto& freshness) {
    client->reply(encoded_overview(daemon, freshness, request));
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

void handle(const Call& call, const protocol::ShowRequest& request) {
  const auto known = call.daemon.ledger.recall(request.job);
  if (!known) return call.client.refuse(known.error());
  call.daemon.users.name(known->uid);
  call.daemon.when_fresh(call.client, [&daemon = call.daemon, client = call.client.defer(),
                                       id = request.job](const auto& /*freshness*/) {
    const auto job = daemon.ledger.recall(id);
    if (!job) return client->refuse(job.error());
    protocol::JobView view = view_of(daemon, *job);
    const JobRequest asked{*job->spec, job->terms};
    view.request = client->peer().uid == job->uid ? asked : without_secrets(asked);
    client->reply(protocol::encode_reply(view));
  });
}

}  // namespace gl::daemon
