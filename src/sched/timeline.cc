#include "sched/timeline.h"

#include <algorithm>

#include "sched/gpu_choice.h"

namespace gl {
namespace {

Bytes minus(Bytes from, Bytes taken) { return from - std::min(from, taken); }

}  // namespace

Timeline::Timeline(const Pool& pool, Duration now)
    : gpus_(pool.gpus),
      now_(now),
      tracks_(gpus_.size(), {{{now}}}),
      host_(pool.host, now),
      host_without_gpus_(host_) {
  for (const Lease& neighbour : pool.neighbours) take(neighbour, neighbour.due);
  for (size_t i = 0; i < gpus_.size(); ++i) {
    largest_ = std::max(largest_, gpus_[i].reading->memory_total.value_or(0));
    empty_[i] = roomy_[i] = gpus_[i].usable;
    in_service_[i] = gpus_[i].usable || gpus_[i].expected_back;
    room_.push_back(gpus_[i].usable ? minus(gpus_[i].capacity, gpus_[i].unbooked) : 0);
    if (gpus_[i].expected_back) take(i, 0, now, now + kMoment);
  }
}

// ---- Taking time

void Timeline::take(size_t gpu, Bytes share, Duration from, Duration to) {
  if (to <= std::max(from, now_)) return;
  TimeSteps<Bytes>& steps = tracks_[gpu].steps;
  for (auto& step : split_steps(steps, from, to))
    step.taken = share == 0 ? whole(gpu) : std::min(step.taken + share, whole(gpu));
  steps.erase(std::unique(steps.begin(), steps.end(),
                          [](const auto& a, const auto& b) { return a.taken == b.taken; }),
              steps.end());
  if (from > now_) {
    taken_later_[gpu] = true;
    return;
  }
  room_[gpu] = share == 0 ? 0 : minus(room_[gpu], share);
  empty_[gpu] = false;
  roomy_[gpu] = room_[gpu] > 0;
}

void Timeline::take(const GpuSet& gpus, Bytes share, Duration from, Duration to) {
  for (size_t i = 0; i < gpus_.size(); ++i) {
    if (gpus[i]) take(i, share, from, to);
  }
}

void Timeline::take_host(const HostAmount& amount, Duration from, Duration to, bool awaits_gpus) {
  host_.take(amount, from, to);
  if (!awaits_gpus) host_without_gpus_.take(amount, from, to);
}

void Timeline::take(const Lease& lease, Duration due) {
  due = std::max(due, now_ + kMoment);
  take_host(lease.host, now_, due);
  for (const size_t gpu : lease.gpus) {
    Track& track = tracks_[gpu];
    const bool is_first = track.steps.front().taken == 0;
    track.unbooked_until = is_first ? due : std::max(track.unbooked_until, due);
    take(gpu, lease.share, now_, due);
  }
}

void Timeline::drop_old_gaps(size_t gpu, Duration before) {
  constexpr size_t kMostSteps = 6;
  TimeSteps<Bytes>& steps = tracks_[gpu].steps;
  while (steps.size() > kMostSteps && steps[kMostSteps].from <= before) {
    steps.erase(steps.begin() + 1);
    steps.front().taken = whole(gpu);
  }
}

void Timeline::drop_old_host_gaps(Duration before) {
  host_.drop_old_gaps(before);
  host_without_gpus_.drop_old_gaps(before);
}

// ---- Finding time

GpuSet Timeline::open_for(const Need& need) const {
  if (need.share == 0) return need.gpus & empty_;
  GpuSet open = need.gpus & roomy_;
  for (size_t i = 0; i < room_.size(); ++i) {
    if (room_[i] < need.share) open[i] = false;
  }
  return open;
}

GpuSet Timeline::large_enough(const Need& need) const {
  GpuSet gpus = need.gpus & in_service_;
  for (size_t i = 0; need.share > 0 && i < gpus_.size(); ++i) {
    if (gpus_[i].capacity < need.share) gpus[i] = false;
  }
  return gpus;
}

Duration Timeline::free_from(size_t gpu, const Need& need, Duration from) const {
  const PoolGpu& slot = gpus_[gpu];
  if (!in_service_[gpu] || slot.capacity < need.share) return kNever;
  const auto& [steps, unbooked_until] = tracks_[gpu];
  for (size_t i = 0; i < steps.size() && steps[i].from < from + need.length; ++i) {
    const Duration end = i + 1 < steps.size() ? steps[i + 1].from : kNever;
    if (end <= from) continue;
    const Bytes wanted = steps[i].taken + (need.share == 0 ? whole(gpu) : need.share);
    if (wanted > whole(gpu)) {
      from = end;
    } else if (need.share > 0 && wanted + slot.unbooked > whole(gpu)) {
      from = std::max(from, std::min(end, unbooked_until));
    }
  }
  return from;
}

GpuSet Timeline::free_for(const Need& need, Duration from) const {
  GpuSet free = from <= now_ ? open_for(need) : need.gpus;
  if (from <= now_ && (free & taken_later_).none()) return free;
  for (size_t i = 0; i < gpus_.size(); ++i) {
    if (free[i] && free_from(i, need, from) != from) free[i] = false;
  }
  return free;
}

Duration Timeline::earliest(const Need& need, Duration from) const {
  while (from < kNever) {
    const Duration with_gpus = need.count == 0 ? from : earliest_gpus(need, from);
    from = host_for(need.count).free_from(need.host, need.length, with_gpus);
    if (from == with_gpus) break;
  }
  return from;
}

Duration Timeline::earliest_gpus(const Need& need, Duration from) const {
  std::array<Duration, kMostGpus> times;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  while (from < kNever) {
    size_t found = 0;
    for (size_t i = 0; i < gpus_.size(); ++i) {
      if (need.gpus[i]) times.at(found++) = free_from(i, need, from);
    }
    if (found < need.count) break;
    auto* const last = times.begin() + need.count - 1;
    std::nth_element(times.begin(), last, times.begin() + found);
    // The GPUs that are free sooner may be taken again by then.
    if (std::exchange(from, *last) == *last || need.count == 1) return from;
  }
  return kNever;
}

Duration Timeline::next_use(size_t gpu, Bytes share, Duration from) const {
  const Bytes spare = share == 0 ? 0 : minus(whole(gpu), share);
  const TimeSteps<Bytes>& steps = tracks_[gpu].steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].taken > spare && (i + 1 == steps.size() || steps[i + 1].from > from))
      return std::max(steps[i].from, from);
  }
  return kNever;
}

// ---- Heeding the claims

GpuSet Timeline::costly(const Claim& claim, const Need& need, Duration from, GpuSet free) const {
  const Duration begin = std::max(from, claim.from);
  const Duration end = std::min(from + need.length, claim.to);
  if (end <= begin) return {};
  free &= claim.gpus;
  if (need.share == 0 || claim.share == 0) return free;
  const Need both{{}, 1, need.share + claim.share, end - begin};
  for (size_t i = 0; i < gpus_.size(); ++i) {
    if (free[i] && free_from(i, both, begin) == begin) free[i] = false;
  }
  return free;
}

bool Timeline::fits(const Need& need, Duration from) const {
  const GpuSet free = free_for(need, from);
  size_t count = free.count();
  for (auto claim = claims_.begin(); claim != claims_.end() && count >= need.count; ++claim)
    count -= minus(costly(*claim, need, from, free).count(), claim->spare);
  return count >= need.count && has_host_for(need, from);
}

std::vector<size_t> Timeline::choose(const Need& need, Duration from) const {
  GpuOffer offer{gpus_, room_, free_for(need, from), empty_, taken_later_};
  for (const Claim& claim : claims_) {
    const GpuSet lost = costly(claim, need, from, offer.open);
    if (offer.costly.none()) {
      std::tie(offer.costly, offer.most_costly) = std::tie(lost, claim.spare);
      continue;
    }
    // `choose_gpus` can heed the limit of only one claim, so of each further claim it is offered
    // only the spare GPUs.
    for (size_t i = 0, offered = 0; i < gpus_.size(); ++i) {
      if (lost[i] && ++offered > claim.spare) offer.open[i] = false;
    }
  }
  return choose_gpus(offer, need.count);
}

void Timeline::place(const Need& need, const std::vector<size_t>& gpus, Duration from) {
  for (Claim& claim : claims_) {
    const GpuSet lost = costly(claim, need, from, set_of(gpus));
    claim.gpus &= ~lost;
    claim.spare = minus(claim.spare, lost.count());
  }
  const Duration to = std::min(from + need.length, kNever);
  for (const size_t gpu : gpus) take(gpu, need.share, from, to);
  take_host(need.host, from, to);
}

}  // namespace gl
