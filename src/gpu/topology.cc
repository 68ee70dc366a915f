#include "gpu/topology.h"

#include <algorithm>
#include <limits>

#include "model/host.h"

namespace gl {
namespace {

Link link_between(const nvml::Library& library, nvml::Device one, nvml::Device other) {
  if (one == nullptr || other == nullptr) return Link::kSystem;
  // Unlike a walk over the links, this also holds for GPUs that meet at an NVSwitch.
  int answer = -1;
  if (library.p2p_status != nullptr &&
      library.p2p_status(one, other, nvml::kP2pNvlink, &answer) == nvml::kSuccess &&
      answer == nvml::kP2pOk)
    return Link::kNvlink;
  if (library.common_ancestor == nullptr ||
      library.common_ancestor(one, other, &answer) != nvml::kSuccess)
    return Link::kSystem;
  // NVML's levels are ours times ten, with 0 for two chips on one board.
  return std::clamp(static_cast<Link>(answer / nvml::kTopologySwitch), Link::kSwitch,
                    Link::kSystem);
}

}  // namespace

std::string read_near_cores(const nvml::Library& library, nvml::Device device) {
  constexpr int kBits = std::numeric_limits<unsigned long>::digits;
  std::array<unsigned long, kMostCores / kBits> mask{};
  if (library.cpu_affinity == nullptr ||
      library.cpu_affinity(device, mask.size(), mask.data()) != nvml::kSuccess)
    return "";
  Cores cores;
  for (int core = 0; core < kMostCores; ++core) {
    if ((mask.at(core / kBits) >> static_cast<unsigned>(core % kBits) & 1U) != 0)
      cores.push_back(core);
  }
  return format_cores(cores);
}

Strings read_links(const nvml::Library& library, const std::vector<nvml::Device>& devices,
                   const std::function<void()>& on_progress) {
  Strings links(devices.size(), std::string(devices.size(), '0'));
  for (size_t one = 0; one < devices.size(); ++one) {
    for (size_t other = 0; other < one; ++other) {
      const Link link = link_between(library, devices[one], devices[other]);
      links[one][other] = links[other][one] = link_digit(link);
      on_progress();
    }
  }
  return links;
}

}  // namespace gl
