#include "sched/core_choice.h"

#include <algorithm>
#include <set>

namespace gl {

Cores choose_cores(Cores free, const std::vector<Cores>& near, size_t count) {
  Cores chosen;
  const auto take_until = [&](size_t total, const Cores& wanted) {
    const std::set<int> suits(wanted.begin(), wanted.end());
    Cores left;
    for (const int core : free)
      (chosen.size() < total && suits.contains(core) ? chosen : left).push_back(core);
    free = std::move(left);
  };
  for (size_t gpu = 0; gpu < near.size(); ++gpu)
    take_until(count * (gpu + 1) / near.size(), near[gpu]);
  for (const Cores& cores : near) take_until(count, cores);
  take_until(count, free);
  return chosen;
}

}  // namespace gl
