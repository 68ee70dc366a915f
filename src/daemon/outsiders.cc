#include "daemon/outsiders.h"

#include "os/clock.h"
#include "os/container.h"

namespace gl::daemon {

/// Work that a job's owner has handed to Docker or tmux is in no job, and so is what they start by
/// hand on a reservation.
bool Outsiders::is_guest(int pid, UserId uid, const Gpu& gpu) const {
  return std::any_of(ledger_.running().begin(), ledger_.running().end(), [&](JobId id) {
    const LiveJob& job = ledger_.jobs().at(id);
    if (job.parent != 0 || !job.has_gpu(gpu)) return false;
    if (job.spec->gpus.share) return !job.has_command() && job.uid == uid;
    if (job.uid == uid) return true;
    const auto starter = os::starter_of_container(pid);
    return starter == 0U || starter == job.uid;
  });
}

std::vector<Outsider> Outsiders::on(const Gpu& gpu) {
  std::vector<Outsider> found;
  for (const GpuProcess& listed : gpu.processes) {
    if (!listed.blocks || gpu.excluded) continue;
    const Job* job = tenants_.job_on_card(listed.pid);
    while (job != nullptr && job->parent != 0) job = ledger_.find(job->parent);
    if (job != nullptr && job->has_gpu(gpu)) continue;
    const auto process = os::inspect_process(listed.pid);
    const auto uid = os::user_of(listed.pid);
    if (!process || !uid) continue;
    const std::tuple key(gpu.names.uuid, listed.pid, process->id.start_ticks);
    if (job == nullptr && is_guest(listed.pid, *uid, gpu)) {
      first_seen_.erase(key);
      continue;
    }
    found.push_back({*process, *uid, listed.memory, job != nullptr ? job->id : 0,
                     first_seen_.try_emplace(key, os::wall_time()).first->second});
  }
  return found;
}

std::string Outsiders::describe(const Outsider& outsider) {
  return formatted(
      "pid {} ({}) of {}{}{}, for {}", outsider.process.id.pid, outsider.process.name,
      users_.name(outsider.uid),
      outsider.job != 0 ? formatted(", astray from job {}", outsider.job) : "",
      outsider.memory ? ", " + format_size(*outsider.memory) : "",
      format_duration(std::chrono::floor<std::chrono::seconds>(os::wall_time() - outsider.since)));
}

void Outsiders::forget_the_gone() {
  std::erase_if(first_seen_, [this](const auto& entry) {
    const Gpu* gpu = monitor_.find(std::get<0>(entry.first));
    return gpu == nullptr ||
           std::none_of(gpu->processes.begin(), gpu->processes.end(),
                        [&](const GpuProcess& one) { return one.pid == std::get<1>(entry.first); });
  });
}

}  // namespace gl::daemon
