#include "sched/bookings.h"

#include <algorithm>

#include "sched/gpu_choice.h"

namespace gl {
namespace {

Bytes minus(Bytes from, Bytes taken) { return from - std::min(from, taken); }

}  // namespace

Bookings::Bookings(const Pool& pool, Duration now)
    : gpus_(pool.gpus), now_(now), stays_(gpus_.size()), spare_room_(gpus_.size()) {
  for (size_t i = 0; i < gpus_.size(); ++i) {
    largest_ = std::max(largest_, gpus_[i].reading->memory_total.value_or(0));
    empty_[i] = roomy_[i] = gpus_[i].usable;
    usable_[i] = gpus_[i].usable || gpus_[i].expected_back;
    room_.push_back(gpus_[i].usable ? minus(gpus_[i].capacity, gpus_[i].unbooked) : 0);
    if (gpus_[i].expected_back) add({i, 0, now, now});
  }
  for (const Lease& lease : pool.leases) {
    for (const size_t gpu : lease.gpus)
      add({gpu, lease.share, lease.started, std::max(lease.due, now)});
  }
}

void Bookings::add(const Stay& stay) {
  auto& stays = stays_[stay.gpu];
  stays.insert(std::upper_bound(stays.begin(), stays.end(), stay.due,
                                [](Duration due, const Stay& other) { return due < other.due; }),
               stay);
  room_[stay.gpu] = stay.share == 0 ? 0 : minus(room_[stay.gpu], stay.share);
  empty_[stay.gpu] = false;
  roomy_[stay.gpu] = room_[stay.gpu] > 0;
}

GpuSet Bookings::open_for(const Need& need) const {
  if (need.share == 0) return need.gpus & empty_;
  GpuSet open = need.gpus & roomy_;
  for (size_t i = 0; i < room_.size(); ++i) {
    if (room_[i] < need.share) open[i] = false;
  }
  return open;
}

GpuSet Bookings::large_enough(const Need& need) const {
  GpuSet gpus = need.gpus & usable_;
  for (size_t i = 0; need.share > 0 && i < gpus_.size(); ++i) {
    if (gpus_[i].capacity < need.share) gpus[i] = false;
  }
  return gpus;
}

bool Bookings::within_reach(const Need& need, Duration long_running_before) const {
  GpuSet gpus = large_enough(need);
  for (size_t i = 0; long_running_before != -kNever && i < gpus_.size(); ++i) {
    Bytes room = gpus_[i].capacity;
    for (const Stay& stay : stays_[i]) {
      if (stay.due < kNever || stay.started >= long_running_before) continue;
      room = minus(room, stay.share);
      if (stay.share == 0 || need.share == 0 || room < need.share) gpus[i] = false;
    }
  }
  return gpus.count() >= need.count;
}

Duration Bookings::ready_at(size_t gpu, Bytes share) const {
  if (!usable_[gpu] || gpus_[gpu].capacity < share) return kNever;
  Bytes room = gpus_[gpu].capacity;
  for (size_t left = stays_[gpu].size(); left > 0; --left) {
    const Stay* stay = &stays_[gpu][left - 1];
    room = minus(room, stay->share);
    if (stay->share == 0 || share == 0 || room < share) return stay->due;
  }
  // Nobody knows when memory that is in use beyond the bookings will come back.
  if (room_[gpu] >= share) return now_;
  return stays_[gpu].empty() ? kNever : stays_[gpu].back().due;
}

Duration Bookings::latest_start(const Need& need) const {
  std::vector<Duration> times;
  for (size_t i = 0; i < gpus_.size(); ++i) {
    if (need.gpus[i]) times.push_back(ready_at(i, need.share));
  }
  if (times.size() < need.count) return kNever;
  std::sort(times.begin(), times.end());
  return times[need.count - 1];
}

void Bookings::keep_enough(const Need& need, Duration start) {
  kept_until_ = start;
  for (size_t i = 0; i < gpus_.size(); ++i) {
    kept_[i] = need.gpus[i] && ready_at(i, need.share) <= start;
    if (!kept_[i] || need.share == 0) continue;
    spare_room_[i] = gpus_[i].capacity - need.share;
    for (const Stay& stay : stays_[i]) {
      if (stay.due > start) spare_room_[i] = minus(spare_room_[i], stay.share);
    }
  }
  spare_gpus_ = kept_.count() - need.count;
}

void Bookings::keep_all(const Need& need, Duration until) {
  kept_ = large_enough(need);
  kept_until_ = until;
}

GpuSet Bookings::costly_for(const Need& need, GpuSet open) const {
  if (now_ + need.length <= kept_until_) return {};
  open &= kept_;
  for (size_t i = 0; need.share > 0 && i < gpus_.size(); ++i) {
    if (spare_room_[i] >= need.share) open[i] = false;
  }
  return open;
}

bool Bookings::can_start(const Need& need) const {
  const GpuSet open = open_for(need);
  const size_t count = open.count();
  if (count < need.count) return false;
  const size_t costly = costly_for(need, open).count();
  return count - costly + std::min(costly, spare_gpus_) >= need.count;
}

std::vector<size_t> Bookings::book(const Need& need) {
  const GpuSet open = open_for(need);
  const GpuSet costly = costly_for(need, open);
  std::vector<size_t> chosen =
      choose_gpus({gpus_, room_, open, empty_, costly, spare_gpus_}, need.count);
  const Duration due = std::min(now_ + need.length, kNever);
  for (const size_t gpu : chosen) {
    add({gpu, need.share, now_, due});
    if (due > kept_until_) spare_room_[gpu] = minus(spare_room_[gpu], need.share);
    if (!costly[gpu]) continue;
    kept_[gpu] = false;
    --spare_gpus_;
  }
  return chosen;
}

}  // namespace gl
