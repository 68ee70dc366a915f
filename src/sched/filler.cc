#include "sched/filler.h"

#include <algorithm>
#include <map>

namespace gl {

Filler::Filler(const Pool& pool, Duration now, Duration grace)
    : gpu_count_(pool.gpus.size()), now_(now), grace_(grace) {
  for (const Lease& lease : pool.leases) {
    if (!lease.preemptible || (lease.gpus.empty() && lease.host.empty())) continue;
    const Weight weight = lease.gpus.empty() ? 1
                                             : weight_of(lease.gpus.size(), lease.share,
                                                         pool.gpus[lease.gpus.front()].capacity);
    jobs_.push_back(
        {lease.id, set_of(lease.gpus), lease.share, lease.host,
         static_cast<double>(weight) * static_cast<double>((now - lease.started).count())});
    if (lease.is_ending) jobs_.back().gone_by = std::max(lease.due, now + Timeline::kMoment);
  }
  std::stable_sort(jobs_.begin(), jobs_.end(),
                   [](const Job& a, const Job& b) { return a.work < b.work; });
}

void Filler::add(JobId id, const GpuSet& gpus, Bytes share, const HostAmount& host) {
  jobs_.insert(jobs_.begin(), {id, gpus, share, host});
}

HostAmount Filler::host() const {
  HostAmount booked;
  for (const Job& job : jobs_) booked = booked + job.host;
  return booked;
}

bool Filler::preempt(JobId id) {
  Job& job =
      *std::find_if(jobs_.begin(), jobs_.end(), [id](const Job& one) { return one.id == id; });
  if (job.gone_by) return false;
  job.gone_by = now_ + grace_;
  return true;
}

Filler::Way Filler::way_without(const Selection& gone, Bytes share,
                                const Timeline& timeline) const {
  Way way{GpuSet().set(), now_};
  std::vector<Bytes> wanted(share == 0 ? 0 : gpu_count_, share);
  for (size_t i = 0; i < jobs_.size(); ++i) {
    const Job& job = jobs_[i];
    if (!gone[i]) way.host = way.host + job.host;
    if (gone[i]) {
      way.leaving.push_back(job.id);
      way.by = std::max(way.by, job.gone_by.value_or(now_ + grace_));
    } else if (share == 0 || job.share == 0) {
      way.gpus &= ~job.gpus;
    } else {
      for (size_t gpu = 0; gpu < gpu_count_; ++gpu) {
        if (job.gpus[gpu] && (wanted[gpu] += job.share) > timeline.room(gpu)) way.gpus[gpu] = false;
      }
    }
  }
  return way;
}

GpuSet Filler::clear_for(Bytes share, const Timeline& timeline) const {
  return way_without(Selection(jobs_.size()), share, timeline).gpus;
}

GpuSet Filler::soon_clear_for(Bytes share, const Timeline& timeline) const {
  Selection gone;
  for (const Job& job : jobs_) gone.push_back(job.gone_by.has_value());
  return way_without(gone, share, timeline).gpus;
}

/// Adds running jobs to `gone`. It tries every single job, then every pair, and so on.
std::optional<Filler::Selection> Filler::fewest(
    Selection gone, const std::function<bool(const Selection&)>& suffices) const {
  std::vector<size_t> running;
  Selection all = gone;
  for (size_t i = 0; i < jobs_.size(); ++i) {
    if (!gone[i]) running.push_back(i);
    all[i] = true;
  }
  if (!suffices(all)) return std::nullopt;

  constexpr int kMostTries = 2048;
  int tries = 0;
  for (size_t count = 1; count <= running.size() && tries < kMostTries; ++count) {
    std::optional<std::pair<double, Selection>> best;
    std::vector<char> chosen(running.size());
    std::fill_n(chosen.begin(), count, 1);
    do {
      double work = 0;
      for (size_t i = 0; i < running.size(); ++i) {
        gone[running[i]] = chosen[i] != 0;
        if (chosen[i] != 0) work += jobs_[running[i]].work;
      }
      if ((!best || work < best->first) && suffices(gone)) best = {work, gone};
    } while (++tries < kMostTries && std::prev_permutation(chosen.begin(), chosen.end()));
    if (best) return best->second;
  }
  // There are too many to try. Spare each that can be spared, the one with the most work first.
  std::reverse(running.begin(), running.end());
  for (const size_t job : running) {
    all[job] = false;
    all[job] = !suffices(all);
  }
  return all;
}

std::optional<Filler::Way> Filler::make_way(Bytes share, const Timeline& timeline,
                                            const Suffices& suffices) const {
  const auto is_enough = [&](const Selection& gone) {
    return suffices(way_without(gone, share, timeline));
  };
  std::multimap<Duration, size_t> ending;
  for (size_t i = 0; i < jobs_.size(); ++i) {
    if (const auto gone_by = jobs_[i].gone_by) ending.emplace(*gone_by, i);
  }
  Selection gone(jobs_.size());
  for (auto next = ending.begin(); !is_enough(gone); ++next) {
    if (next != ending.end()) {
      gone[next->second] = true;
      continue;
    }
    const auto more = fewest(gone, is_enough);
    return more ? std::optional(way_without(*more, share, timeline)) : std::nullopt;
  }
  return way_without(gone, share, timeline);
}

std::vector<JobId> Filler::leaving_from(const Way& way, const GpuSet& gpus,
                                        const HostAmount& host) const {
  std::vector<JobId> ids;
  for (const Job& job : jobs_) {
    const bool is_in_way = (job.gpus & gpus).any() || job.host.meets(host);
    if (is_in_way && std::count(way.leaving.begin(), way.leaving.end(), job.id) > 0)
      ids.push_back(job.id);
  }
  return ids;
}

}  // namespace gl
