#include "daemon/log.h"
#include "daemon/requests/admission.h"
#include "model/gpu_ids.h"

namespace gl::daemon {
namespace {

/// An index names the GPU, whatever slices it has now or later.
Result<Strings> uuids_of(const Strings& ids, const std::vector<Gpu>& gpus) {
  std::vector<GpuNames> names;
  names.reserve(gpus.size());
  for (const Gpu& gpu : gpus) names.push_back(gpu.names);
  Strings uuids;
  for (const std::string& id : ids) {
    const size_t before = uuids.size();
    for (const Gpu& gpu : gpus) {
      if (to_integer<int>(id) == gpu.names.index && uuids.size() == before)
        uuids.push_back(gpu.physical_uuid());
    }
    if (uuids.size() > before && uuids.back().empty())
      return fail(Code::kUsage,
                  "GPU {} has failed so early that the driver cannot name it; it gets no job while "
                  "that lasts, and to reset it, drain the whole machine",
                  id);
    if (uuids.size() > before) continue;
    const auto found = find_gpu(id, names);
    if (!found) return pass_on(found);
    uuids.push_back(names[*found].uuid);
  }
  return uuids;
}

bool is_among(const Gpu& gpu, const Strings& uuids) {
  return std::any_of(uuids.begin(), uuids.end(), [&](const std::string& uuid) {
    return uuid == gpu.names.uuid || uuid == gpu.parent;
  });
}

void resume(Daemon& daemon, const Strings& uuids) {
  Outages& outages = daemon.outages;
  const auto before = outages.all();
  if (uuids.empty()) {
    for (const auto& [uuid, outage] : before) {
      if (outage.state == GpuState::kDrained) outages.set(uuid, std::nullopt);
    }
  } else if (const auto whole = before.find(Outages::kWholeMachine); whole != before.end()) {
    outages.set(whole->first, std::nullopt);
    for (const Gpu& gpu : daemon.monitor.gpus()) {
      if (!gpu.physical_uuid().empty() && !before.contains(gpu.physical_uuid()))
        outages.set(gpu.physical_uuid(), whole->second);
    }
  }
  for (const Gpu& gpu : daemon.monitor.gpus()) {
    if (!is_among(gpu, uuids)) continue;
    outages.set(gpu.names.uuid, std::nullopt);
    if (std::count(uuids.begin(), uuids.end(), gpu.physical_uuid()) > 0)
      outages.set(gpu.physical_uuid(), std::nullopt);
  }
}

Strings describe(Daemon& daemon, const Strings& uuids) {
  Strings remarks;
  const Pool pool = daemon.pools.pool_of(0);
  for (const PoolGpu& card : pool.gpus) {
    const Gpu& gpu = *card.reading;
    if (!uuids.empty() && !is_among(gpu, uuids)) continue;
    const std::string reason = daemon.pools.card_reason(card);
    remarks.push_back(formatted("GPU {}{} is {}{}", gpu.names.index,
                                gpu.mig.empty() ? "" : " " + gpu.mig, name_of(card.state),
                                reason.empty() ? "" : " (" + reason + ")"));
  }
  if (daemon.monitor.is_resting()) {
    remarks.emplace_back(
        "The daemon has let go of the driver, so a GPU can be reset once nothing else is on it");
  } else if (daemon.outages.all().contains(Outages::kWholeMachine)) {
    remarks.emplace_back("The daemon will let go of the driver when the last job has ended");
  }
  return remarks;
}

Result<> change(const Call& call, const protocol::DrainRequest& request) {
  Daemon& daemon = call.daemon;
  const auto uuids = uuids_of(request.gpus, daemon.monitor.gpus());
  if (!uuids) return pass_on(uuids);
  if (request.reason.size() > protocol::kLongestName)
    return fail(Code::kUsage, "--reason has {} bytes; keep it to {}", request.reason.size(),
                protocol::kLongestName);
  log("uid {} {} {}", call.client.peer().uid, request.resume ? "resumes" : "drains",
      uuids->empty() ? "the machine" : join(*uuids, ", "));
  if (request.resume) {
    resume(daemon, *uuids);
  } else {
    for (const std::string& uuid : uuids->empty() ? Strings{Outages::kWholeMachine} : *uuids) {
      const auto known = daemon.outages.all().find(uuid);
      if (known == daemon.outages.all().end() || known->second.state != GpuState::kFailed)
        daemon.outages.set(uuid, Outage{GpuState::kDrained, request.reason});
    }
  }
  daemon.health_watch.rest_if_drained();
  daemon.dispatcher.reschedule();
  daemon.ledger.sync([&daemon, client = call.client.defer(),
                      uuids = *uuids](const Result<>& synced) {
    if (!synced)
      return client->refuse({Code::kStorage, kInForceButUnstored + synced.error().message});
    daemon.when_fresh(*client, [&daemon, client, uuids](const protocol::Freshness& /*freshness*/) {
      client->reply(protocol::encode_reply(protocol::Remarks{describe(daemon, uuids)}));
    });
  });
  return {};
}

}  // namespace

void handle(const Call& call, const protocol::DrainRequest& request) {
  auto done = require_admin(call, "drain or resume GPUs");
  if (done) done = change(call, request);
  if (!done) call.client.refuse(done.error());
}

}  // namespace gl::daemon
