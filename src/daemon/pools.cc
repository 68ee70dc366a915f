#include "daemon/pools.h"

#include <algorithm>

#include "os/clock.h"
#include "os/process.h"

namespace gl::daemon {

const GpuProcess* Pools::intruder_on(const Gpu& gpu) {
  const auto found = std::find_if(gpu.processes.begin(), gpu.processes.end(),
                                  [](const GpuProcess& process) { return process.blocks; });
  return found == gpu.processes.end() ? nullptr : &*found;
}

Bytes Pools::unlisted_memory_on(const Gpu& gpu) const {
  return gpu.unlisted_memory() > config_.unlisted_memory ? gpu.unlisted_memory() : 0;
}

Bytes Pools::unbooked_on(const Gpu& gpu, const Holders& sharers, bool nested) const {
  Bytes overrun = 0;
  for (const LiveJob* job : sharers) {
    const Bytes used = tenants_.memory_of(*job, gpu);
    overrun += used - std::min(used, job->spec->gpus.memory);
  }
  if (nested) return overrun;
  // In a container the jobs' own processes may be listed under the host's pids, or not at all.
  Bytes strange = tenants_.hidden_memory(gpu);
  strange -= std::min(
      strange, Tenants::hidden_before(sharers, gpu) + tenants_.unseen_bookings(sharers, gpu));
  const auto is_intruder = [&](const GpuProcess& process) {
    return process.blocks && os::inspect_process(process.pid) &&
           std::none_of(sharers.begin(), sharers.end(),
                        [&](const LiveJob* job) { return tenants_.belongs_to(process.pid, *job); });
  };
  // An intruder has booked nothing, and may take any amount.
  if (strange > config_.unlisted_memory ||
      std::any_of(gpu.processes.begin(), gpu.processes.end(), is_intruder))
    return gpu.memory_total.value_or(0);
  return overrun + strange + gpu.background;
}

// Most outside use is someone's quick test. If the GPUs that are kept for a waiter went to other
// jobs meanwhile, a second of it could cost that waiter a day.
bool Pools::is_expected_back(const PoolGpu& card) const {
  const std::string& uuid = card.reading->names.uuid;
  if (card.reading->squeezed) return true;
  if (card.state != GpuState::kOutside && card.state != GpuState::kUnknown && !card.reading->lost) {
    absences_.erase(uuid);
    return false;
  }
  const Duration now = os::monotonic_time();
  const JobId waiter = ledger_.lines().machine().kept_for();
  const Absence& absence = absences_.try_emplace(uuid, Absence{now, waiter}).first->second;
  return waiter != 0 && absence.waiter == waiter &&
         now - absence.since < config_.policy.first_earmark;
}

PoolGpu Pools::card_for(const Gpu& gpu, const Holders& holders, const Job* outer) const {
  PoolGpu card{&gpu, holders.empty() ? GpuState::kFree : GpuState::kLeased};
  card.capacity = outer != nullptr && outer->spec->gpus.share ? outer->spec->gpus.memory
                                                              : gpu.memory_total.value_or(0);
  if (gpu.excluded && outer == nullptr) {
    if (holders.empty()) card.state = GpuState::kDrained;
  } else if (gpu.lost) {
    card.state = GpuState::kFailed;
  } else if (const Outage* outage = outages_.find(gpu);
             outage != nullptr && (outer == nullptr || outage->state == GpuState::kFailed)) {
    if (holders.empty() || outage->state == GpuState::kFailed) card.state = outage->state;
  } else if (monitor_.last_error() || !gpu.fault.empty()) {
    if (holders.empty()) card.state = GpuState::kUnknown;
  } else if (holders.empty() && outer == nullptr &&
             (intruder_on(gpu) != nullptr || unlisted_memory_on(gpu) > 0)) {
    // Inside a job, whatever is on the GPU is that job's own affair.
    card.state = GpuState::kOutside;
  } else {
    card.usable = outer != nullptr || !gpu.squeezed;
    if (outer == nullptr) card.unbooked = gpu.background;
    if (!holders.empty() && holders.front()->spec->gpus.share)
      card.unbooked = unbooked_on(gpu, holders, outer != nullptr);
  }
  return card;
}

Lease Pools::holding_for(const LiveJob& job) const {
  const Lines& lines = ledger_.lines();
  Lease lease{job.id,
              job.uid,
              job.spec->agent,
              {},
              job.spec->gpus.booking(),
              job.started_at.value_or(Duration()) - lines.drift()};
  if (job.limit_due) lease.due = lines.from_monotonic(*job.limit_due + config_.grace);
  if (job.kill_due) lease.due = std::min(lease.due, lines.from_monotonic(*job.kill_due));
  if (job.phase == Phase::kReleasing) lease.due = {};
  return lease;
}

Pool Pools::pool_of(JobId parent) const {
  Pool pool;
  std::map<std::string_view, std::vector<size_t>> holdings_by_card;
  Holders jobs;
  for (const JobId id : ledger_.running()) {
    LiveJob& job = ledger_.jobs().at(id);
    if (job.parent != parent) continue;
    for (const GpuNames& gpu : job.gpus) holdings_by_card[gpu.uuid].push_back(jobs.size());
    jobs.push_back(&job);
    pool.leases.push_back(holding_for(job));
  }
  const LiveJob* outer = ledger_.find(parent);
  for (const Gpu& gpu : monitor_.gpus()) {
    if (parent != 0 && (outer == nullptr || !outer->has_gpu(gpu))) continue;
    Holders holders;
    for (const size_t lease : holdings_by_card[gpu.names.uuid]) {
      pool.leases[lease].gpus.push_back(pool.gpus.size());
      holders.push_back(jobs[lease]);
    }
    PoolGpu& card = pool.gpus.emplace_back(card_for(gpu, holders, outer));
    if (parent == 0 && !monitor_.last_error()) card.expected_back = is_expected_back(card);
  }
  return pool;
}

std::string Pools::card_reason(const PoolGpu& card, bool with_outsiders) const {
  const Gpu& gpu = *card.reading;
  if (gpu.excluded) return "an admin has left it out of the pool";
  const Outage* outage = gpu.lost ? nullptr : outages_.find(gpu);
  Strings reasons;
  if (outage != nullptr) {
    const char* how = outage->state == GpuState::kFailed ? ""
                      : card.state == GpuState::kLeased  ? "an admin is draining it"
                                                         : "an admin drained it";
    reasons.push_back(formatted("{}{}{}", how, *how != '\0' && !outage->reason.empty() ? ": " : "",
                                outage->reason));
  } else if (!gpu.fault.empty()) {
    reasons.push_back(gpu.fault);
  } else if (gpu.squeezed) {
    reasons.emplace_back("other programs have just taken memory that the first waiter needs");
  } else if (card.state == GpuState::kUnknown) {
    return "its readings are stale";
  }
  if (!with_outsiders) return join(reasons, "; ");
  const std::vector<Outsider> outsiders = outsiders_.on(gpu);
  if (!outsiders.empty()) {
    reasons.push_back(
        formatted("{}{}{}", card.state == GpuState::kOutside ? "" : "outside use by ",
                  outsiders_.describe(outsiders.front()),
                  outsiders.size() > 1 ? formatted(", and {} more", outsiders.size() - 1) : ""));
  } else if (card.state == GpuState::kOutside) {
    const GpuProcess* process = intruder_on(gpu);
    return process != nullptr ? formatted("pid {}, ended or not visible", process->pid)
                              : format_size(unlisted_memory_on(gpu)) +
                                    " held by no process that the driver lists, which is over "
                                    "gpus.unlisted_memory";
  }
  return join(reasons, "; ");
}

}  // namespace gl::daemon
