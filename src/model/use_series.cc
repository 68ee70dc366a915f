#include "model/use_series.h"

#include <algorithm>

namespace gl {
namespace {

/// A slow driver takes seconds for a round, so a reading also stands for this long before it.
constexpr Duration kLongestRound = std::chrono::seconds(10);

template <typename Figure, typename Combine>
void combine_pairs(std::vector<std::optional<Figure>>& figures, Combine combine) {
  figures.resize(figures.size() + figures.size() % 2);
  for (size_t i = 0; i < figures.size(); i += 2) {
    const auto [one, other] = std::pair(figures[i], figures[i + 1]);
    figures[i / 2] = one && other ? combine(*one, *other) : std::max(one, other);
  }
  figures.resize(figures.size() / 2);
}

}  // namespace

void UseRecorder::halve() {
  series_.step *= 2;
  for (GpuUse& use : series_.gpus) {
    combine_pairs(use.utilization, [](int one, int other) { return (one + other) / 2; });
    combine_pairs(use.memory_mib,
                  [](uint64_t one, uint64_t other) { return std::max(one, other); });
  }
}

void UseRecorder::add(Duration age, std::span<const Sample> samples) {
  while (age >= series_.step * static_cast<int>(kMostPoints)) halve();
  const size_t before = series_.points();
  const size_t points = std::max<size_t>(std::max(age, Duration()) / series_.step + 1, before);
  const bool follows_on = age - series_.step * static_cast<int>(before) <= kLongestRound;
  for (size_t i = 0; i < std::min(samples.size(), sums_.size()); ++i) {
    GpuUse& use = series_.gpus[i];
    const Sample earlier = follows_on ? samples[i] : Sample();
    use.utilization.resize(points, earlier.utilization);
    use.memory_mib.resize(points, earlier.memory_mib);
    use.memory_mib.back() = std::max(use.memory_mib.back(), samples[i].memory_mib);
    Sum& sum = sums_[i];
    if (points > before) sum = {};
    if (!samples[i].utilization) continue;
    sum = {sum.total + *samples[i].utilization, sum.count + 1};
    use.utilization.back() = sum.total / sum.count;
  }
}

}  // namespace gl
