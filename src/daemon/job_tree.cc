#include "daemon/job_tree.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "os/cgroup.h"
#include "os/process_tree.h"
#include "os/zombie.h"
#include "protocol/helpers.h"

namespace gl::daemon {
namespace {

/// A background job's supervisor is in the cgroup, and is no member.
Census census_of_cgroup(const os::Cgroup& cgroup, const Job& job) {
  Census census;
  if (job.has_client() && !cgroup.populated()) return census;
  const auto list = [&] {
    std::vector<int> pids = cgroup.pids();
    if (!job.has_client()) std::erase(pids, job.supervisor.pid);
    return pids;
  };
  const std::vector<int> pids = list();
  if (pids.empty() && !job.has_client()) return census;
  for (const int pid : pids) {
    if (auto process = os::inspect_process(pid)) census.members.push_back(std::move(*process));
  }
  census.unsure = census.members.empty();
  if (census.unsure) return census;
  // A pid that is listed both before and after it was inspected was not reused in between.
  const std::vector<int> still = list();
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

const os::ProcessInfo* Census::oldest() const {
  const auto found =
      std::min_element(members.begin(), members.end(), [](const auto& a, const auto& b) {
        return std::pair(a.id.start_ticks, a.id.pid) < std::pair(b.id.start_ticks, b.id.pid);
      });
  return found == members.end() ? nullptr : &*found;
}

void send_warning(const Census& census, int signal) {
  bool sent = false;
  for (const os::ProcessInfo& member : census.members) {
    if (os::catches_signal(member.id.pid, signal))
      sent = os::send_signal(member.id, signal) || sent;
  }
  if (const os::ProcessInfo* command = census.oldest(); !sent && command != nullptr)
    os::send_signal(command->id, signal);
}

bool has_yet_to_start(const Job& job) {
  if (job.kind != JobKind::kBackground) return false;
  const auto supervisor = os::inspect_process(job.supervisor.pid);
  return job.supervisor.pid == 0 || (supervisor && supervisor->id == job.supervisor &&
                                     supervisor->name == protocol::kStartingSupervisorName);
}

bool kill_if_yet_to_start(const Job& job) {
  if (job.supervisor.pid == 0 || !has_yet_to_start(job)) return false;
  // It changes its name before it lets the command go. With a stop pending it cannot get past that
  // call, so the second look is final.
  const os::Fd supervisor = os::open_process(job.supervisor);
  if (!supervisor || !os::send_signal(supervisor, SIGSTOP)) return false;
  const bool unstarted = has_yet_to_start(job);
  return os::send_signal(supervisor, unstarted ? SIGKILL : SIGCONT) && unstarted;
}

std::optional<int> unreaped_status(const Job& job) {
  if (job.kind != JobKind::kBackground || !os::is_alive(job.supervisor)) return std::nullopt;
  const std::vector<int> children = os::children_of(job.supervisor.pid);  // The oldest first.
  return children.empty() ? std::nullopt : os::exit_status_of_zombie(children.front());
}

Census take_census(Ledger& ledger, LiveJob& job, const Strings& helpers) {
  Census census;
  if (job.kind == JobKind::kConnection || job.phase == Phase::kReleasing) return census;
  if (!job.cgroup.empty()) census = census_of_cgroup(os::Cgroup(job.cgroup), job);
  // A cgroup can be left, as with `systemd-run --user --scope`, so the mark always counts. Only a
  // subreaper with no children is proof enough to spare the search of /proc.
  if (!job.tree_known_empty && job.has_command()) {
    add_new(census, os::find_tree({job.mark, job.uid, job.process, job.supervisor,
                                   job.tracking().known_members}));
  }
  const size_t found = census.members.size();
  // A background job's command is not named to the daemon, but nothing in the job is older.
  const os::ProcessInfo* first = census.oldest();
  const bool unnamed = !job.has_client() && !job.exit_code && first != nullptr;
  os::drop_helpers(census.members, helpers, unnamed ? ProcessId(first->id) : job.process);
  census.has_helpers = census.members.size() < found;
  job.tracking().known_members.clear();
  for (const os::ProcessInfo& member : census.members)
    job.tracking().known_members.push_back(member.id);

  for (const JobId id : ledger.children_of(job.id)) {
    add_new(census, take_census(ledger, ledger.jobs().at(id), helpers).members);
  }
  return census;
}

}  // namespace gl::daemon
