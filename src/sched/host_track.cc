#include "sched/host_track.h"

#include <algorithm>

namespace gl {

size_t HostTrack::step_at(Duration moment) const {
  const auto next = std::partition_point(
      steps_.begin(), steps_.end(), [moment](const Step& step) { return step.from <= moment; });
  return std::max<ptrdiff_t>(next - steps_.begin() - 1, 0);
}

size_t HostTrack::split_at(Duration moment) {
  const size_t step = step_at(moment);
  if (steps_[step].from >= moment) return step;
  steps_.insert(steps_.begin() + static_cast<ptrdiff_t>(step) + 1, {moment, steps_[step].taken});
  return step + 1;
}

void HostTrack::take(const HostAmount& amount, Duration from, Duration to) {
  if (amount.empty() || to <= std::max(from, now_)) return;
  if (steps_.empty()) steps_.push_back({now_});
  const size_t first = split_at(from);
  const size_t last = to < kNever ? split_at(to) : steps_.size();
  for (size_t i = first; i < last; ++i) steps_[i].taken = steps_[i].taken + amount;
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
  for (size_t i = step_at(from); i < steps_.size() && steps_[i].from < from + length; ++i) {
    if (!(capacity_ - steps_[i].taken).covers(amount))
      from = i + 1 < steps_.size() ? steps_[i + 1].from : kNever;
  }
  return from;
}

}  // namespace gl
