#include "daemon/outages.h"

namespace gl::daemon {

constexpr const char* kTopic = "outage";  // "UUID": "STATE REASON"

Result<> Outages::load() {
  const auto stored = ledger_.store().facts(kTopic);
  if (!stored) return pass_on(stored);
  for (const auto& [uuid, value] : *stored) {
    const size_t space = value.find(' ');
    outages_[uuid] = {from_name<GpuState>(value.substr(0, space)).value_or(GpuState::kDrained),
                      value.substr(space + 1)};
  }
  return {};
}

const Outage* Outages::find(const std::string& uuid) const {
  if (outages_.empty()) return nullptr;
  auto found = outages_.find(uuid);
  if (found == outages_.end()) found = outages_.find(kWholeMachine);
  return found == outages_.end() ? nullptr : &found->second;
}

void Outages::set(const std::string& uuid, const std::optional<Outage>& outage) {
  ledger_.save_fact_later(
      kTopic, uuid,
      outage ? std::optional(formatted("{} {}", name_of(outage->state), outage->reason))
             : std::nullopt);
  if (outage) {
    outages_[uuid] = *outage;
  } else {
    outages_.erase(uuid);
  }
}

}  // namespace gl::daemon
