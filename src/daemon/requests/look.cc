// Requests that change nothing.

#include "core/version.h"
#include "daemon/requests/admission.h"
#include "daemon/views.h"

namespace gl::daemon {

void handle(const Call& call, const protocol::MachineRequest& /*request*/) {
  admit_when_cards_known(call, [](const Call& now) -> Result<> {
    protocol::MachineReply machine{.release = std::string(product_version()),
                                   .simulated = now.daemon.monitor.simulated(),
                                   .files = now.daemon.dispatcher.device_files()};
    for (const Gpu& gpu : now.daemon.monitor.gpus()) machine.gpus.push_back(gpu.names);
    now.client.reply(protocol::encode_reply(machine));
    return {};
  });
}

void handle(const Call& call, const protocol::OverviewRequest& /*request*/) {
  call.daemon.when_fresh(
      [&daemon = call.daemon, client = call.client.defer()](const auto& freshness) {
        if (client->is_open())
          client->reply(protocol::encode_reply(overview_of(daemon, freshness)));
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
