#include "daemon/tenants.h"

#include "os/process_tree.h"

namespace gl::daemon {
namespace {

constexpr int kDeepestAncestry = 256;

bool can_enclose(const LiveJob& job) {
  return job.state == JobState::kRunning && job.phase != Phase::kReleasing;
}

}  // namespace

/// By the nearest ancestor that bears a job's mark or is a job's command.
LiveJob* Tenants::enclosing_marked_job(int pid) {
  std::vector<LiveJob*> marked;
  for (const JobId id : ledger_.running()) {
    LiveJob& job = ledger_.jobs().at(id);
    if (job.mark != 0 && job.cgroup.empty() && can_enclose(job)) marked.push_back(&job);
  }
  for (int depth = 0; !marked.empty() && pid > 1 && depth < kDeepestAncestry; ++depth) {
    const auto process = os::inspect_process(pid);
    if (!process) break;
    const auto mark = os::mark_of(pid);
    for (LiveJob* job : marked) {
      if (job->process == process->id) return job;
      if (job->mark == mark && os::user_of(pid) == job->uid) return job;
    }
    pid = process->parent;
  }
  return nullptr;
}

LiveJob* Tenants::enclosing_job(int pid, const CgroupLocation& location) {
  LiveJob* found = enclosing_marked_job(pid);
  for (const JobId id : location.inside) {
    LiveJob* job = ledger_.find(id);
    // Of two jobs around one process, the later is the inner.
    if (job != nullptr && can_enclose(*job) && (found == nullptr || found->id < id)) found = job;
  }
  return found;
}

LiveJob* Tenants::job_on_card(int pid) {
  if (const auto known = known_.find(pid); known != known_.end()) {
    if (LiveJob* job = ledger_.find(known->second)) return job;
  }
  LiveJob* found = enclosing_job(pid, containment_.locate(pid));
  // One that has left its cgroup keeps its mark.
  const auto mark = found == nullptr ? os::mark_of(pid) : std::nullopt;
  for (const JobId id : ledger_.running()) {
    LiveJob& job = ledger_.jobs().at(id);
    if (job.mark != 0 && job.mark == mark && os::user_of(pid) == job.uid) found = &job;
  }
  if (found != nullptr) known_[pid] = found->handle();
  return found;
}

bool Tenants::belongs_to(int pid, const Job& job) {
  const Job* around = job_on_card(pid);
  while (around != nullptr && around->id != job.id) around = ledger_.find(around->parent);
  return around != nullptr;
}

Bytes Tenants::memory_of(const Job& job, const Gpu& gpu) {
  Bytes used = 0;
  for (const GpuProcess& process : gpu.processes) {
    if (belongs_to(process.pid, job)) used += process.memory.value_or(0);
  }
  return used;
}

Bytes Tenants::hidden_memory(const Gpu& gpu) {
  Bytes hidden = gpu.unlisted_memory();
  for (const GpuProcess& process : gpu.processes) {
    if (!os::inspect_process(process.pid) && job_on_card(process.pid) == nullptr)
      hidden += process.memory.value_or(0);
  }
  return hidden;
}

Bytes Tenants::hidden_before(const std::vector<LiveJob*>& jobs, const Gpu& gpu) {
  Bytes most = 0;
  for (const LiveJob* job : jobs) {
    const auto& before = job->tracking().hidden_at_start;
    if (const auto found = before.find(gpu.names.uuid); found != before.end())
      most = std::max(most, found->second);
  }
  return most;
}

Bytes Tenants::unseen_bookings(const std::vector<LiveJob*>& sharers, const Gpu& gpu) {
  Bytes unseen = 0;
  for (const LiveJob* job : sharers) {
    const Bytes booked = job->spec->gpus.booking();
    unseen += booked - std::min(booked, memory_of(*job, gpu));
  }
  return unseen;
}

std::vector<LiveJob*> Tenants::holders_of(const Gpu& gpu, JobId parent) {
  std::vector<LiveJob*> holders;
  for (const JobId id : ledger_.running()) {
    LiveJob& job = ledger_.jobs().at(id);
    if (job.parent == parent && job.has_gpu(gpu)) holders.push_back(&job);
  }
  return holders;
}

void Tenants::forget_unlisted() {
  if (known_.empty()) return;
  std::set<int> listed;
  for (const Gpu& gpu : monitor_.gpus()) {
    for (const GpuProcess& process : gpu.processes) listed.insert(process.pid);
  }
  std::erase_if(known_, [&](const auto& entry) { return !listed.contains(entry.first); });
}

}  // namespace gl::daemon
