#include "sched/forecast.h"

#include <algorithm>

namespace gl {
namespace {

/// For a job with no limit, when nothing has been learned.
constexpr Duration kUsualRun = std::chrono::minutes(10);

}  // namespace

Forecast::Forecast(const Pool& pool, const std::vector<Booking>& bookings,
                   const RunTimes& run_times, const std::map<UserId, int>& caps, Duration now)
    : pool_(pool), run_times_(run_times), caps_(caps), now_(now), timeline_(pool, now) {
  for (const Lease& lease : pool.leases) {
    if (lease.preemptible) continue;
    const Duration end = lease_ends_[lease.id] = end_of(lease);
    timeline_.take(lease, end);
    if (caps_.contains(lease.uid))
      capped_[lease.uid].emplace(end, timeline_.weight(lease.gpus.size(), lease.share));
  }
  for (const Booking& booking : bookings)
    timeline_.take(booking.gpus, booking.share, booking.from, booking.due);
}

Duration Forecast::end_of(const Lease& lease) const {
  const Duration age = now_ - lease.started;
  const Duration unlearned = lease.due < kNever ? kNever : std::max(2 * age, kUsualRun);
  const Duration length =
      lease.is_ending ? kNever : run_times_.expected(lease.job_class, age).value_or(unlearned);
  return std::max(std::min(lease.started + length, lease.due), now_);
}

Duration Forecast::length_of(const WaitQueue::Entry& entry) const {
  const Duration unlearned = entry.length < kNever ? entry.length : kUsualRun;
  return std::max(std::min(run_times_.expected(entry.job_class).value_or(unlearned), entry.length),
                  Timeline::kMoment);
}

Duration Forecast::within_cap_at(UserId uid, Weight wanted) const {
  const auto cap = caps_.find(uid);
  if (cap == caps_.end()) return now_;
  if (wanted > cap->second * kWholeGpu) return kNever;
  if (!capped_.contains(uid)) return now_;
  const auto& held = capped_.at(uid);
  const auto last_in_the_way = std::find_if(held.rbegin(), held.rend(), [&](const auto& one) {
    return (wanted += one.second) > cap->second * kWholeGpu;
  });
  return last_in_the_way == held.rend() ? now_ : std::max(last_in_the_way->first, now_);
}

void Forecast::add_start(const WaitQueue::Entry& entry, const GpuSet& gpus, Duration start,
                         WaitEstimate& estimate) {
  const Bytes share = entry.request->booking();
  std::tie(estimate.start, estimate.end, estimate.gpus) =
      std::tuple(start, start + length_of(entry), gpus);
  for (size_t i = 0; i < pool_.gpus.size(); ++i) {
    if (!gpus[i]) continue;
    timeline_.take(i, share, start, estimate.end);
    timeline_.drop_old_gaps(i, start);
  }
  timeline_.take_host(entry.host, start, estimate.end, start > now_ && entry.kind->count > 0);
  if (!entry.host.empty()) timeline_.drop_old_host_gaps(start);
  if (caps_.contains(entry.uid) && !entry.preemptible && gpus.any())
    capped_[entry.uid].emplace(estimate.end, timeline_.weight(entry.kind->count, share));
}

void Forecast::add(const WaitQueue::Entry& entry, WaitEstimate& estimate) {
  Need need = entry.need();
  if (entry.preemptible) need.length = length_of(entry);
  const Duration start = timeline_.earliest(
      need, entry.preemptible || need.count == 0
                ? now_
                : within_cap_at(entry.uid, timeline_.weight(need.count, need.share)));
  if (start == kNever) return;
  GpuSet gpus;
  for (size_t i = 0, found = 0; found < need.count; ++i) {
    gpus[i] = need.gpus[i] && timeline_.free_from(i, need, start) == start;
    found += gpus[i] ? 1 : 0;
  }
  add_start(entry, gpus, start, estimate);
}

void Forecast::add_running_filler() {
  std::vector<const Lease*> filler;
  for (const Lease& lease : pool_.leases) {
    if (!lease.preemptible) continue;
    Duration& end = lease_ends_[lease.id] = end_of(lease);
    for (const size_t gpu : lease.gpus)
      end = std::min(end, timeline_.next_use(gpu, lease.share, now_));
    filler.push_back(&lease);
  }
  for (const Lease* lease : filler) timeline_.take(*lease, lease_ends_[lease->id]);
}

}  // namespace gl
