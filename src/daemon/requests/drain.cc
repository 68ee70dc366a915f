#include "daemon/requests/requests.h"
#include "daemon/runtime/log.h"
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

void resume(const Draining& with, const Strings& uuids) {
  Outages& outages = with.outages;
  const auto before = outages.all();
  if (uuids.empty()) {
    for (const auto& [uuid, outage] : before) {
      if (outage.state == GpuState::kDrained) outages.set(uuid, std::nullopt);
    }
  } else if (const auto whole = before.find(Outages::kWholeMachine); whole != before.end()) {
    outages.set(whole->first, std::nullopt);
    for (const Gpu& gpu : with.monitor.gpus()) {
      if (!gpu.physical_uuid().empty() && !before.contains(gpu.physical_uuid()))
        outages.set(gpu.physical_uuid(), whole->second);
    }
  }
  for (const Gpu& gpu : with.monitor.gpus()) {
    if (!is_among(gpu, uuids)) continue;
    outages.set(gpu.names.uuid, std::nullopt);
    if (std::count(uuids.begin(), uuids.end(), gpu.physical_uuid()) > 0)
      outages.set(gpu.physical_uuid(), std::nullopt);
  }
}

Strings describe(const Draining& with, const Strings& uuids) {
  Strings remarks;
  const Pool pool = with.inventory.pool_of(0);
  for (const PoolGpu& slot : pool.gpus) {
    const Gpu& gpu = *slot.reading;
    if (!uuids.empty() && !is_among(gpu, uuids)) continue;
    const std::string reason = with.inventory.reason_for(slot);
    remarks.push_back(formatted("GPU {}{} is {}{}", gpu.names.index,
                                gpu.mig.empty() ? "" : " " + gpu.mig, name_of(slot.state),
                                reason.empty() ? "" : " (" + reason + ")"));
  }
  for (const std::string& risk : with.scheduler.bookings_at_risk())
    remarks.push_back("Note that " + risk);
  if (with.monitor.is_resting()) {
    remarks.emplace_back(
        "The daemon has let go of the driver, so a GPU can be reset once nothing else is on it");
  } else if (with.outages.all().contains(Outages::kWholeMachine)) {
    remarks.emplace_back("The daemon will let go of the driver when the last job has ended");
  }
  return remarks;
}

}  // namespace

Result<> handle(const Draining& with, const Call& call, const protocol::DrainRequest& request) {
  if (auto allowed = call.require_admin("drain or resume GPUs"); !allowed) return allowed;
  const auto uuids = uuids_of(request.gpus, with.monitor.gpus());
  if (!uuids) return pass_on(uuids);
  if (auto fits = check_length("--reason", request.reason, protocol::kLongestName); !fits)
    return fits;
  log("uid {} {} {}", call.uid(), request.resume ? "resumes" : "drains",
      uuids->empty() ? "the machine" : join(*uuids, ", "));
  if (request.resume) {
    resume(with, *uuids);
  } else {
    for (const std::string& uuid : uuids->empty() ? Strings{Outages::kWholeMachine} : *uuids) {
      const auto known = with.outages.all().find(uuid);
      if (known == with.outages.all().end() || known->second.state != GpuState::kFailed)
        with.outages.set(uuid, Outage{GpuState::kDrained, request.reason});
    }
  }
  with.health.rest_if_drained();
  with.scheduler.reschedule();
  call.client->defer();
  with.journal.sync([&with, call, uuids = *uuids](const Result<>& synced) {
    if (!synced)
      return call.client->refuse({Code::kStorage, kInForceButUnstored + synced.error().message});
    with.readings.when_fresh(*call.client, [&with, call, uuids](const auto& /*freshness*/) {
      call.reply(protocol::Remarks{describe(with, uuids)});
    });
  });
  return {};
}

}  // namespace gl::daemon
