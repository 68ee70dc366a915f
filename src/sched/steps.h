// An amount that changes over time, as a list of steps in the order of their beginnings.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/units.h"

namespace gl {

/// How much is taken from this moment until the next step begins.
template <typename Amount>
struct TimeStep {
  Duration from{};
  Amount taken{};
};

template <typename Amount>
using TimeSteps = std::vector<TimeStep<Amount>>;

/// The position of the step that this moment is in; 0 for a moment before the first step.
template <typename Amount>
size_t step_at(const TimeSteps<Amount>& steps, Duration moment) {
  const auto next = std::partition_point(
      steps.begin(), steps.end(), [moment](const auto& step) { return step.from <= moment; });
  return std::max<ptrdiff_t>(next - steps.begin() - 1, 0);
}

/// The steps that cover exactly this time, after splitting those that reach across its ends.
/// `steps` must not be empty, and `from` must be before `to`.
template <typename Amount>
std::span<TimeStep<Amount>> split_steps(TimeSteps<Amount>& steps, Duration from, Duration to) {
  const auto split_at = [&steps](Duration moment) {
    const size_t step = step_at(steps, moment);
    if (steps[step].from >= moment) return step;
    steps.insert(steps.begin() + static_cast<ptrdiff_t>(step) + 1, {moment, steps[step].taken});
    return step + 1;
  };
  const size_t first = split_at(from);
  const size_t last = to < kNever ? split_at(to) : steps.size();
  return {steps.data() + first, steps.data() + last};
}

}  // namespace gl
