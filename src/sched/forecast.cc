#include "sched/forecast.h"

#include <algorithm>

namespace gl {
namespace {

/// When `wanted` of `total` is free, and no earlier than `from`.
Duration free_at(const std::multimap<Duration, uint64_t>& loans, uint64_t total, uint64_t wanted,
                 Duration from) {
  for (auto loan = loans.rbegin(); loan != loans.rend() && loan->first > from; ++loan) {
    wanted += loan->second;
    if (wanted > total) return loan->first;
  }
  return from;
}

}  // namespace

Forecast::Forecast(const Pool& pool, Duration now, Duration usual_run,
                   const std::map<UserId, int>& caps)
    : now_(now), usual_run_(usual_run), caps_(caps) {
  for (const PoolGpu& gpu : pool.gpus) {
    gpus_.push_back({std::max<Bytes>(gpu.capacity, 1), gpu.usable || gpu.expected_back, now});
    largest_ = std::max(largest_, gpu.reading->memory_total.value_or(0));
  }
  for (const Lease& job : pool.leases) {
    const Duration guess = std::max(now + (now - job.started), job.started + usual_run);
    hold(job.uid, job.gpus, job.share, now, job.due < kNever ? job.due : guess);
  }
}

Duration Forecast::length_of(const WaitQueue::Entry& entry) const {
  return entry.length < kNever ? entry.length : usual_run_;
}

void Forecast::hold(UserId uid, const std::vector<size_t>& gpus, Bytes share, Duration from,
                    Duration to) {
  for (const size_t position : gpus) {
    Timeline& gpu = gpus_[position];
    const Duration idle = free_at(gpu.loans, gpu.capacity, gpu.capacity, gpu.from);
    if (from - idle > gpu.gap_to - gpu.gap_from)
      std::tie(gpu.gap_from, gpu.gap_to) = std::pair(idle, from);
    gpu.from = from;
    gpu.loans.erase(gpu.loans.begin(), gpu.loans.upper_bound(from));
    gpu.loans.emplace(to, share == 0 ? gpu.capacity : share);
  }
  if (caps_.contains(uid)) capped_[uid].emplace(to, weight_of(gpus.size(), share, largest_));
}

void Forecast::add_start(const WaitQueue::Entry& entry, const std::vector<size_t>& gpus) {
  hold(entry.uid, gpus, entry.request->booking(), now_, now_ + length_of(entry));
}

std::optional<Duration> Forecast::fill_gap(const Need& need, Duration length, Duration earliest) {
  ready_.clear();
  for (size_t i = 0; i < gpus_.size(); ++i) {
    const Duration from = std::max(gpus_[i].gap_from, earliest);
    if (need.gpus[i] && from + length <= gpus_[i].gap_to) ready_.emplace_back(from, i);
  }
  if (ready_.size() < need.count) return std::nullopt;
  std::sort(ready_.begin(), ready_.end());
  ready_.resize(need.count);
  const Duration start = ready_.back().first;
  for (const auto& [from, gpu] : ready_) {
    if (start + length > gpus_[gpu].gap_to) return std::nullopt;
  }
  chosen_.clear();
  for (const auto& [from, gpu] : ready_) {
    gpus_[gpu].gap_from = start + length;
    chosen_.push_back(gpu);
  }
  return start;
}

std::optional<Duration> Forecast::add(const WaitQueue::Entry& entry) {
  const Need need = entry.need();
  const Duration length = length_of(entry);
  const Weight weight = weight_of(need.count, need.share, largest_);
  Duration earliest = now_;
  const auto cap = caps_.find(entry.uid);
  if (cap != caps_.end()) {
    if (weight > cap->second * kWholeGpu) return std::nullopt;
    earliest = free_at(capped_[entry.uid], cap->second * kWholeGpu, weight, now_);
  }
  if (const auto start = entry.length < kNever ? fill_gap(need, length, earliest) : std::nullopt) {
    if (cap != caps_.end()) capped_[entry.uid].emplace(*start + length, weight);
    return start;
  }

  ready_.clear();
  for (size_t i = 0; i < gpus_.size(); ++i) {
    const Timeline& gpu = gpus_[i];
    if (!need.gpus[i] || !gpu.usable || gpu.capacity < need.share) continue;
    const Bytes wanted = need.share == 0 ? gpu.capacity : need.share;
    ready_.emplace_back(free_at(gpu.loans, gpu.capacity, wanted, gpu.from), i);
  }
  if (ready_.size() < need.count) return std::nullopt;
  const auto last = ready_.begin() + static_cast<ptrdiff_t>(need.count) - 1;
  std::nth_element(ready_.begin(), last, ready_.end());
  const Duration start = std::max(last->first, earliest);
  chosen_.clear();
  for (size_t i = 0; i < need.count; ++i) chosen_.push_back(ready_[i].second);
  hold(entry.uid, chosen_, need.share, start, start + length);
  return start;
}

}  // namespace gl
