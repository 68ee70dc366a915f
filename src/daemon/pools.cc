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
    overrun += used - std::min(used, job->spec->request.memory);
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
bool Pools::is_expected_back(const Card& card) const {
  const std::string& uuid = card.gpu->names.uuid;
  if (card.gpu->squeezed) return true;
  if (card.state != GpuState::kOutside && card.state != GpuState::kUnknown && !card.gpu->lost) {
    absences_.erase(uuid);
    return false;
  }
  const Duration now = os::monotonic_time();
  const JobId waiter = ledger_.lines().machine().kept_for();
  const Absence& absence = absences_.try_emplace(uuid, Absence{now, waiter}).first->second;
  return waiter != 0 && absence.waiter == waiter && now - absence.since < config_.policy.first_hold;
}

Card Pools::card_for(const Gpu& gpu, const Holders& holders, const Job* outer) const {
  Card card{&gpu, holders.empty() ? GpuState::kFree : GpuState::kLeased};
  card.capacity = outer != nullptr && outer->spec->request.share ? outer->spec->request.memory
                                                                 : gpu.memory_total.value_or(0);
  if (gpu.excluded && outer == nullptr) {
    if (holders.empty()) card.state = GpuState::kDrained;
  } else if (gpu.lost) {
    card.state = GpuState::kFailed;
  } else if (const Outage* outage = outages_.find(gpu);
             outage != nullptr && (outer == nullptr || outage->state == GpuState::kFailed)) {
    if (holders.empty() || outage->state == GpuState::kFailed) card.state = outage->state;
  } else if (monitor_.trouble() || !gpu.fault.empty()) {
    if (holders.empty()) card.state = GpuState::kUnknown;
  } else if (holders.empty() && outer == nullptr &&
             (intruder_on(gpu) != nullptr || unlisted_memory_on(gpu) > 0)) {
    // Inside a job, whatever is on the card is that job's own affair.
    card.state = GpuState::kOutside;
  } else {
    card.usable = outer != nullptr || !gpu.squeezed;
    if (outer == nullptr) card.unbooked = gpu.background;
    if (!holders.empty() && holders.front()->spec->request.share)
      card.unbooked = unbooked_on(gpu, holders, outer != nullptr);
  }
  return card;
}

Holding Pools::holding_for(const LiveJob& job) const {
  const Lines& lines = ledger_.lines();
  Holding holding{job.id,
                  job.uid,
                  job.spec->agent,
                  {},
                  job.spec->request.booking(),
                  job.started_at.value_or(Duration()) - lines.drift()};
  if (job.limit_due) holding.due = lines.from_monotonic(*job.limit_due + config_.grace);
  if (job.kill_due) holding.due = std::min(holding.due, lines.from_monotonic(*job.kill_due));
  if (job.phase == Phase::kReleasing) holding.due = {};
  return holding;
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
    pool.holdings.push_back(holding_for(job));
  }
  const LiveJob* outer = ledger_.find(parent);
  for (const Gpu& gpu : monitor_.gpus()) {
    if (parent != 0 && (outer == nullptr || !outer->holds(gpu))) continue;
    Holders holders;
    for (const size_t holding : holdings_by_card[gpu.names.uuid]) {
      pool.holdings[holding].cards.push_back(pool.cards.size());
      holders.push_back(jobs[holding]);
    }
    Card& card = pool.cards.emplace_back(card_for(gpu, holders, outer));
    if (parent == 0 && !monitor_.trouble()) card.expected_back = is_expected_back(card);
  }
  return pool;
}

std::string Pools::card_reason(const Card& card, bool with_outsiders) const {
  const Gpu& gpu = *card.gpu;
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
