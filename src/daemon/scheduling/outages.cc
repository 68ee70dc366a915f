#include "daemon/scheduling/outages.h"

namespace gl::daemon {

Result<> Outages::load(store::Store& store) {
  auto stored = load_facts<Outage>(store);
  if (!stored) return pass_on(stored);
  outages_ = std::move(*stored);
  return {};
}

const Outage* Outages::find(const Gpu& gpu) const {
  if (outages_.empty()) return nullptr;
  for (const std::string& key : {gpu.physical_uuid(), gpu.names.uuid, std::string(kWholeMachine)}) {
    if (const auto found = outages_.find(key); found != outages_.end()) return &found->second;
  }
  return nullptr;
}

std::optional<Outage> Outages::in_effect(const Gpu& gpu, bool only_failures) const {
  if (gpu.excluded && !only_failures)
    return Outage{GpuState::kDrained, "it is left out of the pool"};
  if (gpu.lost) return Outage{GpuState::kFailed, gpu.fault};
  const Outage* stored = find(gpu);
  if (stored == nullptr || (only_failures && stored->state != GpuState::kFailed))
    return std::nullopt;
  return *stored;
}

void Outages::set(const std::string& uuid, const std::optional<Outage>& outage) {
  if (outage) {
    journal_.put_fact(uuid, *outage);
    outages_[uuid] = *outage;
  } else {
    journal_.erase_fact<Outage>(uuid);
    outages_.erase(uuid);
  }
}

}  // namespace gl::daemon
