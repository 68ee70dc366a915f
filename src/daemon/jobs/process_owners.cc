#include "daemon/jobs/process_owners.h"

namespace gl::daemon {
namespace {

constexpr int kDeepestAncestry = 256;

bool can_enclose(const Job& job) { return job.has_lease() && !job.is<Releasing>(); }

}  // namespace

/// By the nearest ancestor that bears a job's mark or is a job's command.
const Job* ProcessOwners::enclosing_marked_job(int pid) const {
  std::vector<const Job*> marked;
  for (const auto& [id, job] : table_.leased()) {
    if (job->attempt->mark != 0 && job->attempt->cgroup.empty() && can_enclose(*job))
      marked.push_back(job);
  }
  for (int depth = 0; !marked.empty() && pid > 1 && depth < kDeepestAncestry; ++depth) {
    const auto process = processes_.inspect(pid);
    if (!process) break;
    const auto mark = processes_.mark_of(pid);
    for (const Job* job : marked) {
      if (job->attempt->process == process->id) return job;
      if (job->attempt->mark == mark && processes_.user_of(pid) == job->uid) return job;
    }
    pid = process->parent;
  }
  return nullptr;
}

const Job* ProcessOwners::enclosing_job(int pid, const std::vector<JobId>& cgroups) const {
  const Job* found = enclosing_marked_job(pid);
  for (const JobId id : cgroups) {
    const Job* job = table_.find(id);
    // Of two jobs around one process, the later is the inner.
    if (job != nullptr && can_enclose(*job) && (found == nullptr || found->id < id)) found = job;
  }
  return found;
}

const Job* ProcessOwners::job_of(int pid) const {
  if (table_.leased().empty()) return nullptr;
  const Job* found = enclosing_job(pid, processes_.jobs_around(pid));
  // One that has left its cgroup keeps its mark.
  const auto mark = found == nullptr ? processes_.mark_of(pid) : std::nullopt;
  for (const auto& [id, job] : table_.leased()) {
    if (job->attempt->mark != 0 && job->attempt->mark == mark &&
        (processes_.user_of(pid) == job->uid || processes_.container_starter(pid) == 0U))
      found = job;
  }
  return found;
}

}  // namespace gl::daemon
