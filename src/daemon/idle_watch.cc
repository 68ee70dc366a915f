#include "daemon/idle_watch.h"

#include "os/clock.h"

namespace gl::daemon {

// Utilisation is the whole GPU's, and a MIG slice has none, so there a process counts as use.
bool IdleWatch::is_busy(const Job& job, const Gpu& gpu) const {
  if (!gpu.fault.empty()) return true;
  if (gpu.utilization && (*gpu.utilization == 0 || !job.spec->gpus.share))
    return *gpu.utilization > 0;
  return std::any_of(gpu.processes.begin(), gpu.processes.end(), [&](const GpuProcess& process) {
    const Job* owner = parts_.tenants.job_on_card(process.pid);
    return (owner == nullptr && process.blocks) || parts_.tenants.belongs_to(process.pid, job);
  });
}

std::optional<Duration> IdleWatch::idle_time(const Gpu& gpu) const {
  if (gpu.utilization > 0 || (!gpu.utilization && !gpu.processes.empty())) return std::nullopt;
  std::optional<Duration> shortest;
  for (const JobId id : parts_.ledger.running()) {
    const LiveJob& job = parts_.ledger.jobs().at(id);
    if (job.parent != 0 || !job.has_gpu(gpu)) continue;
    Duration idle = os::wall_time() - job.started_at.value_or(Duration());
    if (const auto record = records_.find(id); record != records_.end()) {
      const auto busy = record->second.last_busy.find(gpu.names.uuid);
      if (busy != record->second.last_busy.end()) idle = os::monotonic_time() - busy->second;
    }
    shortest = std::min(shortest.value_or(idle), idle);
  }
  return shortest;
}

void IdleWatch::check() {
  const Duration now = os::monotonic_time();
  // What happened while there were no readings is not known, and is not held against a job.
  constexpr Duration kLongestGap = std::chrono::seconds(10);
  const Duration slow_round =
      2 * parts_.monitor.slowest_answer() * std::ssize(parts_.monitor.gpus());
  const bool gap = now - std::exchange(checked_at_, now) > kLongestGap + slow_round;
  std::map<JobId, Duration> idlers;
  decltype(records_) current;
  for (const JobId id : parts_.ledger.running()) {
    LiveJob& job = parts_.ledger.jobs().at(id);
    if (job.parent != 0) continue;
    Record& record = current[id] =
        records_[id].serial == job.serial ? std::move(records_[id]) : Record{job.serial};
    const Duration age = os::wall_time() - job.started_at.value_or(Duration());
    Duration idle = kNever;
    for (const GpuNames& held : job.gpus) {
      const Gpu* gpu = parts_.monitor.find(held.uuid);
      Duration& busy =
          record.last_busy.try_emplace(held.uuid, now - std::min(age, kLongestGap)).first->second;
      if (gpu == nullptr || is_busy(job, *gpu) || (gap && age > kLongestGap)) busy = now;
      idle = std::min(idle, now - busy);
    }
    if (idle >= parts_.config.idle_limit.value_or(kNever) && job.phase < Phase::kStopping &&
        job.kind != JobKind::kExternal) {
      idlers[id] = idle;
    } else if (std::exchange(record.warned_at, std::nullopt)) {
      job.tracking().complaint.clear();
    }
  }
  records_ = std::move(current);
  if (!idlers.empty()) reclaim(idlers);
}

JobId IdleWatch::wanted_by(const Job& job, const Prospects& prospects,
                           const std::map<JobId, Duration>& idlers) const {
  const auto& [pool, review] = prospects.lines().at(0);
  Pool without_idlers = pool;
  std::erase_if(without_idlers.leases, [&](const Lease& one) { return idlers.contains(one.id); });
  const Bookings bookings(without_idlers, parts_.ledger.lines().now());
  for (const WaitEstimate& estimate : review.queue) {
    if (estimate.verdict != Verdict::kGpusLeased) continue;
    const Need need = parts_.ledger.lines().machine().queue().find(estimate.id)->need();
    const GpuSet open = bookings.open_for(need);
    for (size_t i = 0; i < pool.gpus.size() && open.count() >= need.count; ++i) {
      if (open[i] && job.has_gpu(*pool.gpus[i].reading)) return estimate.id;
    }
  }
  return 0;
}

void IdleWatch::reclaim(const std::map<JobId, Duration>& idlers) {
  const Duration now = os::monotonic_time();
  const Prospects prospects = dispatcher_.review(kUsualHorizon);
  std::optional<std::pair<Duration, JobId>> victim;
  for (const auto& [id, idle] : idlers) {
    LiveJob& job = parts_.ledger.jobs().at(id);
    auto& warned_at = records_[id].warned_at;
    const JobId waiter = wanted_by(job, prospects, idlers);
    if (waiter == 0) {
      if (std::exchange(warned_at, std::nullopt)) job.tracking().complaint.clear();
    } else if (!warned_at) {
      warned_at = now;
      parts_.notifier.warn(
          job, formatted("its GPUs have been idle for {} while job {} waits; it will be stopped in "
                         "{} unless it uses them",
                         format_duration(idle), waiter, format_duration(parts_.config.idle_grace)));
    } else if (now - *warned_at >= parts_.config.idle_grace) {
      victim = std::max(victim, std::optional(std::pair(idle, id)));
    }
  }
  // One at a time, as that may be enough for those who wait.
  const bool one_is_going =
      std::any_of(parts_.ledger.running().begin(), parts_.ledger.running().end(), [&](JobId id) {
        const LiveJob& job = parts_.ledger.jobs().at(id);
        return job.phase >= Phase::kStopping &&
               now - job.tracking().phase_began < parts_.config.grace + std::chrono::minutes(1);
      });
  if (!victim || one_is_going) return;
  LiveJob& job = parts_.ledger.jobs().at(victim->second);
  job.killed = true;
  parts_.lifecycle.stop(job, JobState::kCancelled,
                        formatted("it left its GPUs idle for {} while others waited",
                                  format_duration(victim->first)));
}

}  // namespace gl::daemon
