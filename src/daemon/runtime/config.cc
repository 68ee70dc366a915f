#include "daemon/runtime/config.h"

#include <algorithm>

namespace gl::daemon {

HostAmount Config::bookable(const HostAmount& machine) const {
  const HostAmount left = machine - HostAmount{keep_cpus.value_or(0), keep_ram.value_or(0)};
  return {std::max(left.cpus, std::min(machine.cpus, 1)), std::max(left.ram, machine.ram / 10)};
}

Cores Config::bookable_cores(const HostResources& machine) const {
  return {machine.cores.end() - bookable(machine.amount()).cpus, machine.cores.end()};
}

Limits Config::limits_for(UserId uid, const std::vector<uint32_t>& groups) const {
  const auto fill = [](Limits own, const Limits& general) {
    return Limits{own.gpus ? own.gpus : general.gpus, own.queued ? own.queued : general.queued,
                  own.time ? own.time : general.time};
  };
  Limits found;
  for (const auto& [name, group] : group_limits) {
    const auto gid = group_ids.find(name);
    if (gid == group_ids.end() ||
        std::find(groups.begin(), groups.end(), gid->second) == groups.end())
      continue;
    found = {std::max(found.gpus, group.gpus), std::max(found.queued, group.queued),
             std::max(found.time, group.time)};
  }
  for (const auto& [name, id] : user_ids) {
    if (id == uid && user_limits.contains(name)) found = fill(user_limits.at(name), found);
  }
  return fill(found, limits);
}

}  // namespace gl::daemon
