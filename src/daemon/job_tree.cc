#include "daemon/job_tree.h"

#include <set>

#include "os/cgroup.h"
#include "os/process_tree.h"

namespace gl::daemon {
namespace {

Census census_of_cgroup(const os::Cgroup& cgroup) {
  Census census;
  if (!cgroup.populated()) return census;
  for (const int pid : cgroup.pids()) {
    if (auto process = os::inspect_process(pid)) census.members.push_back(std::move(*process));
  }
  census.unsure = census.members.empty();
  if (census.unsure) return census;
  // A pid that is listed both before and after it was inspected was not reused in between.
  const std::vector<int> still = cgroup.pids();
  const std::set<int> listed(still.begin(), still.end());
  std::erase_if(census.members,
                [&](const os::ProcessInfo& process) { return !listed.contains(process.id.pid); });
  census.unsure = listed.size() != census.members.size() || listed.empty();
  return census;
}

}  // namespace

Census take_census(const Job& job, const Strings& helpers) {
  Census census;
  if (job.kind == JobKind::kConnection) return census;
  if (job.cgroup.empty()) {
    census.members = os::find_tree({job.mark, job.uid, job.process, job.supervisor});
  } else {
    census = census_of_cgroup(os::Cgroup(job.cgroup));
  }
  const size_t found = census.members.size();
  os::drop_helpers(census.members, helpers, job.process);
  census.has_helpers = census.members.size() < found;
  return census;
}

}  // namespace gl::daemon
