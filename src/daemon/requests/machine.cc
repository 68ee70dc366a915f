#include "base/version.h"
#include "daemon/jobs/grant.h"
#include "daemon/requests/requests.h"

namespace gl::daemon {

Result<> handle(const Looking& with, const Call& call,
                const protocol::MachineRequest& /*request*/) {
  call.client->defer();
  with.readings.when_gpus_known([&with, call](const Result<>& known) {
    if (!known) return call.client->refuse(known.error());
    protocol::MachineReply machine{.release = std::string(product_version()),
                                   .simulated = with.monitor.simulated(),
                                   .simulation = with.monitor.simulation(),
                                   .files = device_files(with.monitor, call.config),
                                   .usual_time = call.config.submit_time.usual,
                                   .most_time = call.config.submit_time.most};
    for (const Gpu& gpu : with.monitor.gpus()) machine.gpus.push_back(gpu.names);
    call.reply(machine);
  });
  return {};
}

}  // namespace gl::daemon
