#include "sched/host_shares.h"

#include <algorithm>

namespace gl {

std::vector<HostShare> divide_host(const std::vector<HostHolder>& holders, const HostAmount& host,
                                   Weight gpus) {
  HostAmount rest = host;
  Weight other_gpus = gpus;
  for (const HostHolder& holder : holders) {
    rest = rest - holder.booked;
    if (holder.booked.ram > 0) other_gpus -= holder.gpus;
  }
  std::vector<HostShare> shares;
  shares.reserve(holders.size());
  for (const auto& [own, booked] : holders) {
    const Bytes part = rest.ram / std::max<Weight>({other_gpus, own, 1}) * own;
    shares.push_back({std::max(own, gpus * booked.cpus / std::max(host.cpus, 1)),
                      booked.ram > 0 ? booked.ram : part});
  }
  return shares;
}

}  // namespace gl
