#include "daemon/scheduling/gpu_processes.h"

#include <algorithm>

namespace gl::daemon {

// ---- Looking

void GpuProcesses::look_at(const Gpu& gpu, const std::vector<Gpu>& machine) {
  for (const GpuProcess& listed : gpu.processes) {
    Sighting& seen = sightings_[listed.pid];
    auto process = processes_.inspect(listed.pid);
    if (process && (!seen.process || seen.process->id != process->id))
      seen = {.container_starter = processes_.container_starter(listed.pid)};
    seen.process = std::move(process);
    seen.uid = processes_.user_of(listed.pid);
    if (!seen.process || seen.job != 0) continue;
    if (const Job* job = ProcessOwners(table_, processes_).job_of(listed.pid)) seen.job = job->id;
  }
  if (sightings_.empty()) return;
  std::set<int> listed;
  for (const Gpu& any : machine) {
    for (const GpuProcess& process : any.processes) listed.insert(process.pid);
  }
  std::erase_if(sightings_, [&](const auto& entry) { return !listed.contains(entry.first); });
}

void GpuProcesses::note_outsiders(const Gpu& gpu) {
  const std::vector<Outsider> outsiders = outsiders_on(gpu);
  for (auto& [pid, seen] : sightings_) seen.outside_since.erase(gpu.names.uuid);
  for (const Outsider& outsider : outsiders)
    sightings_[outsider.process.id.pid].outside_since[gpu.names.uuid] = outsider.since;
}

void GpuProcesses::on_change(const JobChange& change) {
  if (change.kind == JobChange::kGranted) note_start(change.job);
  if (change.kind != JobChange::kAttemptEnded) return;
  hidden_at_start_.erase(change.job.id);
  for (auto& [pid, seen] : sightings_) {
    if (seen.job == change.job.id) seen.job = 0;
  }
}

void GpuProcesses::note_start(const Job& job) {
  for (const GpuNames& names : job.attempt->gpus) {
    const Gpu* gpu = gpus_.find(names.uuid);
    if (gpu == nullptr) continue;
    // On a shared GPU, what has come since the first job may be the other jobs'.
    const Jobs holders = table_.leases_on(*gpu, job.parent);
    const Bytes hidden = holders.size() > 1 ? hidden_before(holders, *gpu) : hidden_memory(*gpu);
    if (hidden > 0) hidden_at_start_[job.id][names.uuid] = hidden;
  }
}

// ---- Owners and memory

const GpuProcesses::Sighting& GpuProcesses::sighting(int pid) const {
  static const Sighting kUnseen;
  const auto found = sightings_.find(pid);
  return found == sightings_.end() ? kUnseen : found->second;
}

bool GpuProcesses::belongs_to(int pid, const Job& job) const {
  const Job* around = table_.find(sighting(pid).job);
  while (around != nullptr && around->id != job.id) around = table_.find(around->parent);
  return around != nullptr;
}

Bytes GpuProcesses::memory_of(const Job& job, const Gpu& gpu) const {
  Bytes used = 0;
  for (const GpuProcess& process : gpu.processes) {
    if (belongs_to(process.pid, job)) used += process.memory.value_or(0);
  }
  return used;
}

Bytes GpuProcesses::hidden_memory(const Gpu& gpu) const {
  Bytes hidden = gpu.unlisted_memory();
  for (const GpuProcess& process : gpu.processes) {
    if (!is_visible(process.pid) && sighting(process.pid).job == 0)
      hidden += process.memory.value_or(0);
  }
  return hidden;
}

Bytes GpuProcesses::hidden_before(const Jobs& jobs, const Gpu& gpu) const {
  Bytes most = 0;
  for (const Job* job : jobs) {
    const auto before = hidden_at_start_.find(job->id);
    if (before != hidden_at_start_.end() && before->second.contains(gpu.names.uuid))
      most = std::max(most, before->second.at(gpu.names.uuid));
  }
  return most;
}

Bytes GpuProcesses::unseen_bookings(const Jobs& sharers, const Gpu& gpu) const {
  Bytes unseen = 0;
  for (const Job* job : sharers) {
    const Bytes booked = job->spec->gpus.booking();
    unseen += booked - std::min(booked, memory_of(*job, gpu));
  }
  return unseen;
}

// ---- Outside use

/// Work that a job's owner hands to Docker or tmux is in no job, nor is a process that the owner
/// starts by hand on a reservation. The owner's lease still covers that work.
bool GpuProcesses::is_covered_by_lease(const Sighting& seen, const Gpu& gpu) const {
  const Jobs holders = table_.leases_on(gpu, 0);
  return std::any_of(holders.begin(), holders.end(), [&](const Job* job) {
    if (job->spec->gpus.share) return !job->rules().has_command && job->uid == seen.uid;
    return job->uid == seen.uid || seen.container_starter == 0U ||
           seen.container_starter == job->uid;
  });
}

std::vector<Outsider> GpuProcesses::outsiders_on(const Gpu& gpu) const {
  std::vector<Outsider> found;
  for (const GpuProcess& listed : gpu.processes) {
    const Sighting& seen = sighting(listed.pid);
    if (!listed.blocks || gpu.excluded || !seen.process || !seen.uid) continue;
    const Job* job = table_.find(seen.job);
    while (job != nullptr && job->parent != 0) job = table_.find(job->parent);
    if (job != nullptr ? job->has_gpu(gpu.names.uuid) : is_covered_by_lease(seen, gpu)) continue;
    const auto since = seen.outside_since.find(gpu.names.uuid);
    found.push_back({*seen.process, *seen.uid, listed.memory, job != nullptr ? job->id : 0,
                     since != seen.outside_since.end() ? since->second : clock_.now().wall});
  }
  return found;
}

std::string GpuProcesses::describe(const Outsider& outsider) const {
  const auto age = std::chrono::floor<std::chrono::seconds>(clock_.now().wall - outsider.since);
  return formatted("pid {} ({}) of {}{}{}, for {}", outsider.process.id.pid, outsider.process.name,
                   name_of_(outsider.uid),
                   outsider.job != 0 ? formatted(", astray from job {}", outsider.job) : "",
                   outsider.memory ? ", " + format_size(*outsider.memory) : "",
                   format_duration(age));
}

}  // namespace gl::daemon
