#include "daemon/report/idle_times.h"

#include <algorithm>

namespace gl::daemon {

// Utilisation is the whole GPU's, and a MIG slice has none, so there a process counts as use.
bool IdleTimes::is_busy(const Job& job, const Gpu& gpu) const {
  if (!gpu.fault.empty()) return true;
  if (gpu.utilization && (*gpu.utilization == 0 || !job.spec->gpus.share))
    return *gpu.utilization > 0;
  return std::any_of(gpu.processes.begin(), gpu.processes.end(), [&](const GpuProcess& process) {
    return (processes_.sighting(process.pid).job == 0 && process.blocks) ||
           processes_.belongs_to(process.pid, job);
  });
}

void IdleTimes::sample() {
  // What happened while there were no readings is not known, and is not held against a job.
  constexpr Duration kLongestGap = std::chrono::seconds(10);
  const Duration now = clock_.now().steady;
  const Duration slow_round = 2 * monitor_.slowest_answer() * std::ssize(monitor_.gpus());
  const bool after_gap = now - std::exchange(sampled_at_, now) > kLongestGap + slow_round;
  for (const auto& [id, job] : table_.leased()) {
    if (job->parent != 0) continue;
    const Duration age = now - job->attempt->started_steady.value_or(now);
    for (const GpuNames& names : job->attempt->gpus) {
      const Gpu* gpu = monitor_.find(names.uuid);
      Duration& busy =
          last_busy_[id].try_emplace(names.uuid, now - std::min(age, kLongestGap)).first->second;
      if (gpu == nullptr || is_busy(*job, *gpu) || (after_gap && age > kLongestGap)) busy = now;
    }
  }
}

void IdleTimes::on_change(const JobChange& change) {
  if (change.kind == JobChange::kAttemptEnded) last_busy_.erase(change.job.id);
}

std::optional<Duration> IdleTimes::of_gpu(const Gpu& gpu) const {
  if (gpu.utilization > 0 || (!gpu.utilization && !gpu.processes.empty())) return std::nullopt;
  const Duration now = clock_.now().steady;
  std::optional<Duration> shortest;
  for (const Job* job : table_.leases_on(gpu, 0)) {
    const auto sampled = last_busy_.find(job->id);
    const Duration idle =
        now - (sampled != last_busy_.end() ? sampled->second.at(gpu.names.uuid)
                                           : job->attempt->started_steady.value_or(now));
    shortest = std::min(shortest.value_or(idle), idle);
  }
  return shortest;
}

Duration IdleTimes::of_job(JobId id) const {
  const auto sampled = last_busy_.find(id);
  if (sampled == last_busy_.end()) return {};
  Duration latest = Duration::min();
  for (const auto& [uuid, busy] : sampled->second) latest = std::max(latest, busy);
  return sampled_at_ - latest;
}

}  // namespace gl::daemon
