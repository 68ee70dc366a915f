#include "daemon/scheduling/gpu_inventory.h"

#include <algorithm>

#include "daemon/scheduling/run_history.h"
#include "daemon/scheduling/short_gpus.h"

namespace gl::daemon {
namespace {

const GpuProcess* blocker_on(const Gpu& gpu) {
  const auto found = std::find_if(gpu.processes.begin(), gpu.processes.end(),
                                  [](const GpuProcess& process) { return process.blocks; });
  return found == gpu.processes.end() ? nullptr : &*found;
}

}  // namespace

Bytes bookable_memory(const Gpu& gpu, const Job* outer) {
  return outer != nullptr && outer->spec->gpus.share ? outer->spec->gpus.memory
                                                     : gpu.memory_total.value_or(0);
}

Weight weight_on(const Job& job, const Gpu* gpu) {
  return weight_of(1, job.spec->gpus.booking(), gpu != nullptr ? gpu->memory_total.value_or(0) : 0);
}

void GpuInventory::take_in(Gpu& gpu, const std::vector<Gpu>& machine, const Job* first_waiter) {
  processes_.look_at(gpu, machine);
  judge_.judge(gpu, machine, first_waiter);
  processes_.note_outsiders(gpu);
}

Bytes GpuInventory::unlisted_memory_on(const Gpu& gpu) const {
  return gpu.unlisted_memory() > parts_.config.unlisted_memory ? gpu.unlisted_memory() : 0;
}

Bytes GpuInventory::unbooked_on(const Gpu& gpu, const Jobs& sharers, bool nested) const {
  Bytes overrun = 0;
  for (const Job* job : sharers) {
    if (job->spec->preemptible) continue;  // Its lease counts all that it uses.
    const Bytes used = processes_.memory_of(*job, gpu);
    overrun += used - std::min(used, job->spec->gpus.memory);
  }
  if (nested) return overrun;
  // In a container the jobs' own processes may be listed under the host's pids, or not at all.
  Bytes unexplained = processes_.hidden_memory(gpu);
  unexplained -= std::min(unexplained, processes_.hidden_before(sharers, gpu) +
                                           processes_.unseen_bookings(sharers, gpu));
  const auto is_intruder = [&](const GpuProcess& process) {
    return process.blocks && processes_.is_visible(process.pid) &&
           std::none_of(sharers.begin(), sharers.end(),
                        [&](const Job* job) { return processes_.belongs_to(process.pid, *job); });
  };
  // An intruder has booked nothing, and may take any amount.
  if (unexplained > parts_.config.unlisted_memory ||
      std::any_of(gpu.processes.begin(), gpu.processes.end(), is_intruder))
    return gpu.memory_total.value_or(0);
  return overrun + unexplained + gpu.background;
}

PoolGpu GpuInventory::slot_for(const Gpu& gpu, const Jobs& holders, const Job* outer) const {
  PoolGpu slot{&gpu, holders.empty() ? GpuState::kFree : GpuState::kLeased};
  slot.capacity = bookable_memory(gpu, outer);
  // A drain does not keep a job's own GPUs from the jobs inside it.
  if (const auto outage = parts_.outages.in_effect(gpu, outer != nullptr)) {
    if (holders.empty() || outage->state == GpuState::kFailed) slot.state = outage->state;
  } else if (parts_.gpus.last_error() || !gpu.fault.empty()) {
    if (holders.empty()) slot.state = GpuState::kUnknown;
  } else if (holders.empty() && outer == nullptr &&
             (blocker_on(gpu) != nullptr || unlisted_memory_on(gpu) > 0)) {
    // Inside a job, whatever is on the GPU is that job's own affair.
    slot.state = GpuState::kOutside;
  } else {
    // Preempting filler would not free a GPU that somebody else is on too.
    const auto is_filler = [](const Job* job) { return job->spec->preemptible; };
    const bool is_intruded = !holders.empty() &&
                             std::all_of(holders.begin(), holders.end(), is_filler) &&
                             !processes_.outsiders_on(gpu).empty();
    slot.usable = outer != nullptr || (!gpu.squeezed && !is_intruded);
    if (outer == nullptr) slot.unbooked = gpu.background;
    if (!holders.empty() && holders.front()->spec->gpus.share)
      slot.unbooked = unbooked_on(gpu, holders, outer != nullptr);
  }
  return slot;
}

Lease GpuInventory::lease_of(const Job& job) const {
  const PlanClock& clock = parts_.plan_clock;
  const Attempt& attempt = *job.attempt;
  Lease lease{
      .id = job.id,
      .uid = job.uid,
      .agent = job.spec->agent,
      .share = job.spec->gpus.booking(),
      .started = attempt.started_steady ? clock.from_steady(*attempt.started_steady) : clock.now(),
      .job_class = class_of(job),
      .preemptible = job.spec->preemptible,
      .is_ending = job.is_ending()};
  if (job.is_booking() && attempt.limit_due)
    lease.booked_until = job.booked_time().second - clock.drift();
  if (attempt.limit_due)
    lease.due =
        clock.from_steady(*attempt.limit_due + job.spec->grace.value_or(parts_.config.grace));
  if (const auto* stopping = std::get_if<Stopping>(&job.status))
    lease.due =
        std::min(lease.preemptible ? kNever : lease.due, clock.from_steady(stopping->kill_due));
  if (job.is<Releasing>()) lease.due = {};
  return lease;
}

Booking GpuInventory::booking_of(const Job& job) const {
  const GpuRequest& request = job.spec->gpus;
  const auto [from, until] = job.booked_time();
  const Duration drift = parts_.plan_clock.drift();
  Booking booking{.id = job.id,
                  .count = static_cast<size_t>(request.count),
                  .share = request.booking(),
                  .from = from - drift,
                  .until = until - drift,
                  .due = until - drift + parts_.config.grace};
  const std::vector<Gpu>& gpus = parts_.gpus.gpus();
  for (size_t i = 0; i < gpus.size(); ++i) {
    booking.gpus[i] = job.has_booked(gpus[i].names.uuid);
    booking.suitable[i] =
        request.accepts(gpus[i]) && (!gpus[i].short_only || counts_as_short(job, parts_.config));
  }
  return booking;
}

bool GpuInventory::is_all_drained() const {
  const std::vector<Gpu>& gpus = parts_.gpus.gpus();
  return !parts_.outages.all().empty() && !gpus.empty() &&
         std::all_of(gpus.begin(), gpus.end(), [this](const Gpu& gpu) {
           const Outage* outage = parts_.outages.find(gpu);
           return gpu.excluded || (outage != nullptr && outage->state == GpuState::kDrained);
         });
}

Pool GpuInventory::pool_of(JobId parent) const {
  Pool pool{.host = parts_.host.capacity(parent), .is_closed = parent == 0 && is_all_drained()};
  std::map<std::string_view, std::vector<size_t>> leases_by_gpu;
  Jobs jobs;
  for (const auto& [id, job] : parts_.table.leased()) {
    const HostAmount host = parts_.host.booked_by(*job, parent);
    if (job->parent != parent) {
      if (!host.empty()) pool.neighbours.emplace_back(lease_of(*job)).host = host;
      continue;
    }
    for (const GpuNames& gpu : job->attempt->gpus) leases_by_gpu[gpu.uuid].push_back(jobs.size());
    jobs.push_back(job);
    pool.leases.emplace_back(lease_of(*job)).host = host;
  }
  const Job* outer = parts_.table.find(parent);
  for (const Gpu& gpu : parts_.gpus.gpus()) {
    if (parent != 0 && (outer == nullptr || !outer->has_gpu(gpu.names.uuid))) continue;
    Jobs holders;
    for (const size_t position : leases_by_gpu[gpu.names.uuid]) {
      Lease& lease = pool.leases[position];
      lease.gpus.push_back(pool.gpus.size());
      holders.push_back(jobs[position]);
      if (lease.preemptible && lease.share > 0)
        lease.share = std::max(lease.share, processes_.memory_of(*jobs[position], gpu));
    }
    pool.gpus.push_back(slot_for(gpu, holders, outer));
  }
  for (const auto& [id, job] : parts_.table.bookings()) {
    if (parent == 0 && job->is_queued()) pool.bookings.push_back(booking_of(*job));
  }
  return pool;
}

std::string GpuInventory::reason_for(const PoolGpu& slot, bool with_outsiders) const {
  const Gpu& gpu = *slot.reading;
  if (gpu.excluded) return "an admin has left it out of the pool";
  const Outage* outage = gpu.lost ? nullptr : parts_.outages.find(gpu);
  Strings reasons;
  if (outage != nullptr) {
    const char* how = outage->state == GpuState::kFailed ? ""
                      : slot.state == GpuState::kLeased  ? "an admin is draining it"
                                                         : "an admin drained it";
    reasons.push_back(formatted("{}{}{}", how, *how != '\0' && !outage->reason.empty() ? ": " : "",
                                outage->reason));
  } else if (!gpu.fault.empty()) {
    reasons.push_back(gpu.fault);
  } else if (gpu.squeezed) {
    reasons.emplace_back("other programs have just taken memory that the first waiter needs");
  } else if (slot.state == GpuState::kUnknown) {
    return "its readings are stale";
  }
  if (!with_outsiders) return join(reasons, "; ");
  const std::vector<Outsider> outsiders = processes_.outsiders_on(gpu);
  if (!outsiders.empty()) {
    reasons.push_back(
        formatted("{}{}{}", slot.state == GpuState::kOutside ? "" : "outside use by ",
                  processes_.describe(outsiders.front()),
                  outsiders.size() > 1 ? formatted(", and {} more", outsiders.size() - 1) : ""));
  } else if (slot.state == GpuState::kOutside) {
    const GpuProcess* process = blocker_on(gpu);
    return process != nullptr ? formatted("pid {}, ended or not visible", process->pid)
                              : format_size(unlisted_memory_on(gpu)) +
                                    " held by no process that the driver lists, which is over "
                                    "gpus.unlisted_memory";
  }
  return join(reasons, "; ");
}

}  // namespace gl::daemon
