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

void add_new(Census& census, std::vector<os::ProcessInfo> found) {
  std::set<int> listed;
  for (const os::ProcessInfo& member : census.members) listed.insert(member.id.pid);
  for (os::ProcessInfo& process : found) {
    if (!listed.contains(process.id.pid)) census.members.push_back(std::move(process));
  }
}

}  // namespace

Census take_census(Ledger& ledger, LiveJob& job, const Strings& helpers) {
  Census census;
  if (job.kind == JobKind::kConnection || job.phase == Phase::kReleasing) return census;
  if (!job.cgroup.empty()) census = census_of_cgroup(os::Cgroup(job.cgroup));
  // A cgroup can be left, as with `systemd-run --user --scope`, so the mark always counts. Only a
  // subreaper with no children is proof enough to spare the search of /proc.
  if (!job.tree_known_empty) {
    add_new(census,
            os::find_tree({job.mark, job.uid, job.process, job.supervisor, job.known_members}));
  }
  const size_t found = census.members.size();
  os::drop_helpers(census.members, helpers, job.process);
  census.has_helpers = census.members.size() < found;
  job.known_members.clear();
  for (const os::ProcessInfo& member : census.members) job.known_members.push_back(member.id);

  for (const JobId id : ledger.children_of(job.id)) {
    add_new(census, take_census(ledger, ledger.jobs().at(id), helpers).members);
  }
  return census;
}

}  // namespace gl::daemon
