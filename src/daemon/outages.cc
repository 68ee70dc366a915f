#include "daemon/outages.h"

namespace gl::daemon {

constexpr const char* kOutageTopic = "outage";  // "UUID": "STATE REASON"

Result<> Outages::load() {
  const auto stored = ledger_.store().facts(kOutageTopic);
  if (!stored) return pass_on(stored);
  for (const auto& [uuid, value] : *stored) {
    const size_t space = value.find(' ');
    outages_[uuid] = {from_name<GpuState>(value.substr(0, space)).value_or(GpuState::kDrained),
                      value.substr(space + 1)};
  }
  return {};
}

const Outage* Outages::find(const Gpu& gpu) const {
  if (outages_.empty()) return nullptr;
  for (const std::string& key : {gpu.physical_uuid(), gpu.names.uuid, std::string(kWholeMachine)}) {
    if (const auto found = outages_.find(key); found != outages_.end()) return &found->second;
  }
  return nullptr;
}

void Outages::set(const std::string& uuid, const std::optional<Outage>& outage) {
  ledger_.save_fact_later(
      kOutageTopic, uuid,
      outage ? std::optional(formatted("{} {}", name_of(outage->state), outage->reason))
             : std::nullopt);
  if (outage) {
    outages_[uuid] = *outage;
  } else {
    outages_.erase(uuid);
  }
}

}  // namespace gl::daemon
