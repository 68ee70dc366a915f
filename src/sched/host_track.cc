#include "sched/host_track.h"

#include <algorithm>

namespace gl {

void HostTrack::take(const HostAmount& amount, Duration from, Duration to) {
  if (amount.empty() || to <= std::max(from, now_)) return;
  if (steps_.empty()) steps_.push_back({now_});
  for (auto& step : split_steps(steps_, from, to)) step.taken = step.taken + amount;
}

void HostTrack::drop_old_gaps(Duration before) {
  constexpr size_t kMostSteps = 32;
  while (steps_.size() > kMostSteps && steps_[kMostSteps].from <= before) {
    steps_[0].taken = steps_[0].taken + (steps_[1].taken - steps_[0].taken);
    steps_.erase(steps_.begin() + 1);
  }
}

Duration HostTrack::free_from(const HostAmount& amount, Duration length, Duration from) const {
  if (amount.empty()) return from;
  if (!capacity_.covers(amount)) return kNever;
  for (size_t i = step_at(steps_, from); i < steps_.size() && steps_[i].from < from + length; ++i) {
    if (!(capacity_ - steps_[i].taken).covers(amount))
      from = i + 1 < steps_.size() ? steps_[i + 1].from : kNever;
  }
  return from;
}

}  // namespace gl
