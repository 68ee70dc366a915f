#include "sched/keeping.h"

#include <algorithm>
#include <map>

namespace gl {
namespace {

/// The cost is certain and the gain is a guess, so the gain must be this many times the cost.
constexpr double kMargin = 3;

/// The chances that 0, 1, ... of the GPUs are free. The last is that of enough, or more.
using Chances = std::vector<double>;

void add_chance(Chances& chances, size_t gpus, double chance) {
  const size_t enough = chances.size() - 1;
  for (size_t free = enough; gpus > 0 && free-- > 0;) {
    chances[std::min(free + gpus, enough)] += chances[free] * chance;
    chances[free] *= 1 - chance;
  }
}

Chances chances_within(Duration more, const Need& need, const Leases& leases,
                       const RunTimes& run_times, Duration now) {
  Chances chances(need.count + 1);
  chances[0] = 1;
  GpuSet free = need.gpus;
  std::map<size_t, double> all_sharers_end;
  for (const Lease* lease : leases) {
    const double chance = run_times.chance_to_end(lease->job_class, now - lease->started, more,
                                                  lease->due - lease->started);
    const GpuSet held = set_of(lease->gpus) & need.gpus;
    free &= ~held;
    if (lease->share == 0) add_chance(chances, held.count(), chance);
    for (const size_t gpu : lease->gpus) {
      if (lease->share > 0 && held[gpu])
        all_sharers_end.try_emplace(gpu, 1).first->second *= chance;
    }
  }
  for (const auto& [gpu, chance] : all_sharers_end) add_chance(chances, 1, chance);
  add_chance(chances, free.count(), 1);
  return chances;
}

}  // namespace

std::optional<Duration> time_worth_keeping(const Stakes& stakes, const Leases& leases,
                                           const RunTimes& run_times, Duration now,
                                           Duration shortest) {
  const auto ms = [](Duration time) { return static_cast<double>(time.count()); };
  const auto machine = static_cast<double>(stakes.need.gpus.count());
  const auto others_at = [&](Duration time) {
    return static_cast<double>(stakes.narrower) + stakes.arrivals_per_ms * ms(time);
  };
  // The part of the machine that idles, for as long as the wide job has not started.
  const auto idle_part = [&](const Chances& chances) {
    double gpus = 0;
    for (size_t free = 0; free < stakes.need.count; ++free)
      gpus += static_cast<double>(free) * chances[free];
    return gpus / machine;
  };
  const double turn_cost =
      others_at({}) * ms(stakes.run) * static_cast<double>(stakes.need.count) / machine;

  double cost = 0;
  Duration earlier{};
  double earlier_rate =
      others_at({}) * idle_part(chances_within({}, stakes.need, leases, run_times, now));
  for (Duration time = shortest; time < kLongestDuration; time *= 2) {
    const Chances chances = chances_within(time, stakes.need, leases, run_times, now);
    if (time == shortest && chances.back() > 0.5) return time;
    const double rate = others_at(time) * idle_part(chances);
    cost += (earlier_rate + rate) / 2 * ms(time - earlier);
    if (chances.back() * ms(stakes.waited) > kMargin * (cost + chances.back() * turn_cost))
      return time;
    if (kMargin * cost >= ms(stakes.waited) || chances.back() > 0.999) break;
    earlier = time;
    earlier_rate = rate;
  }
  return std::nullopt;
}

}  // namespace gl
