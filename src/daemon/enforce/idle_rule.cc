#include "daemon/enforce/idle_rule.h"

namespace gl::daemon {

void IdleRule::check() {
  Idlers idlers;
  for (const auto& [id, job] : parts_.table.leased()) {
    const Duration idle = idle_times_.of_job(id);
    if (idle >= parts_.config.idle_limit.value_or(kNever) && job->parent == 0 &&
        !job->is_ending() && job->rules().is_ours && !job->spec->preemptible) {
      idlers[id] = idle;
    } else {
      parts_.escalation.forgive({Topic::kIdle, id});
    }
  }
  if (!idlers.empty()) reclaim(idlers);
}

JobId IdleRule::wanted_by(const Job& job, const WaitExplainer::Queue& queue,
                          const Idlers& idlers) const {
  const auto& [pool, review] = queue;
  Timeline without_idlers(pool, plan_clock_.now());
  for (const Lease& lease : pool.leases) {
    if (!lease.preemptible && !idlers.contains(lease.id)) without_idlers.take(lease, lease.due);
  }
  for (const Booking& booking : review.bookings)
    without_idlers.take(booking.gpus, booking.share, booking.from, booking.due);
  for (const WaitEstimate& estimate : review.queue) {
    const WaitQueue::Entry& waiter = *scheduler_.machine().find(estimate.id);
    if (estimate.verdict != Verdict::kGpusLeased || waiter.preemptible) continue;
    const Need need = waiter.need();
    const GpuSet open = without_idlers.free_for(need, plan_clock_.now());
    for (size_t i = 0; i < pool.gpus.size() && open.count() >= need.count; ++i) {
      if (open[i] && job.has_gpu(pool.gpus[i].reading->names.uuid)) return estimate.id;
    }
  }
  return 0;
}

/// A job that has been ending for too long is stuck, and does not count.
bool IdleRule::is_any_job_ending() const {
  const Duration earliest =
      parts_.clock.now().steady - parts_.config.grace - std::chrono::minutes(1);
  const JobTable::Index& leased = parts_.table.leased();
  return std::any_of(leased.begin(), leased.end(), [&](const auto& entry) {
    const auto* stopping = std::get_if<Stopping>(&entry.second->status);
    const auto* releasing = std::get_if<Releasing>(&entry.second->status);
    return (stopping != nullptr && stopping->kill_due > earliest + parts_.config.grace) ||
           (releasing != nullptr && releasing->since > earliest);
  });
}

void IdleRule::reclaim(const Idlers& idlers) {
  Escalation& escalation = parts_.escalation;
  const Duration grace = parts_.config.idle_grace;
  const WaitExplainer explainer = scheduler_.explain(kUsualHorizon);
  std::optional<std::pair<Duration, JobId>> idlest;
  for (const auto& [id, idle] : idlers) {
    const Job& job = parts_.table.at(id);
    const JobId waiter = wanted_by(job, explainer.queues().at(0), idlers);
    if (waiter == 0) {
      escalation.forgive({Topic::kIdle, id});
      continue;
    }
    const Escalation::Stage stage = escalation.advance({Topic::kIdle, id}, grace);
    if (stage == Escalation::Stage::kStop)
      idlest = std::max(idlest, std::optional(std::pair(idle, id)));
    if (stage != Escalation::Stage::kWarn) continue;
    escalation.warn(job, Topic::kIdle,
                    formatted("its GPUs have been idle for {} while job {} waits; it will be "
                              "stopped in {} unless it uses them",
                              format_duration(idle), waiter, format_duration(grace)));
  }
  // One at a time, as that may be enough for those who wait.
  if (!idlest || is_any_job_ending()) return;
  escalation.stop(idlest->second, StopCause::kIdle,
                  formatted("it left its GPUs idle for {} while others waited",
                            format_duration(idlest->first)));
}

}  // namespace gl::daemon
