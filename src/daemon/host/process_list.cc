#include "daemon/host/process_list.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "os/cgroup.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/tree_signals.h"
#include "os/zombie.h"
#include "protocol/helpers.h"

namespace gl::daemon {
namespace {

using Members = std::vector<os::ProcessInfo>;

struct ProcessList {
  Members members;
  bool has_helpers = false;
  bool is_unsure = false;
};

const os::ProcessInfo* oldest_of(const Members& members) {
  const auto found =
      std::min_element(members.begin(), members.end(), [](const auto& a, const auto& b) {
        return std::pair(a.id.start_ticks, a.id.pid) < std::pair(b.id.start_ticks, b.id.pid);
      });
  return found == members.end() ? nullptr : &*found;
}

void add_new(Members& members, const Members& found) {
  std::set<int> listed;
  for (const os::ProcessInfo& member : members) listed.insert(member.id.pid);
  for (const os::ProcessInfo& process : found) {
    if (!listed.contains(process.id.pid)) members.push_back(process);
  }
}

/// A background job's supervisor is in the cgroup, and is no member.
std::vector<int> pids_in_cgroup(const Job& job) {
  std::vector<int> pids = os::Cgroup(job.attempt->cgroup).pids();
  if (job.rules().is_launched) std::erase(pids, job.attempt->supervisor.pid);
  return pids;
}

bool has_empty_cgroup(const Job& job) {
  if (job.attempt->cgroup.empty()) return true;
  return job.rules().is_launched ? pids_in_cgroup(job).empty()
                                 : !os::Cgroup(job.attempt->cgroup).populated();
}

/// Docker's daemon starts a container, so the container is no descendant of the job. A very short
/// job has had no time to start one.
bool may_have_containers(const Job& job) {
  constexpr Duration kQuickestContainer = std::chrono::milliseconds(50);
  return os::monotonic_time() - job.attempt->started_steady.value_or(Duration()) >
             kQuickestContainer &&
         os::exists("/run/docker.sock");
}

/// A cgroup can be left, as with `systemd-run --user --scope`, so the mark always counts. Only a
/// subreaper with no children is proof enough to spare the search of /proc.
bool needs_search(const Job& job) {
  const auto* wind_down = part_of<const WindDown>(job.status);
  return job.rules().has_command &&
         (wind_down == nullptr || !wind_down->is_tree_empty || may_have_containers(job));
}

ProcessList list_cgroup(const Job& job) {
  ProcessList list;
  if (has_empty_cgroup(job)) return list;
  for (const int pid : pids_in_cgroup(job)) {
    if (auto process = os::inspect_process(pid)) list.members.push_back(std::move(*process));
  }
  list.is_unsure = list.members.empty();
  if (list.is_unsure) return list;
  // A pid that is listed both before and after it was inspected was not reused in between.
  const std::vector<int> still = pids_in_cgroup(job);
  const std::set<int> listed(still.begin(), still.end());
  std::erase_if(list.members,
                [&](const os::ProcessInfo& process) { return !listed.contains(process.id.pid); });
  list.is_unsure = listed.size() != list.members.size() || listed.empty();
  return list;
}

/// The list includes the job's helpers.
ProcessList list_part(const TreeQuery::Part& part, os::MarkIndex& marks) {
  const Job& job = part.job;
  const Attempt& attempt = *job.attempt;
  ProcessList list = list_cgroup(job);
  if (needs_search(job) && attempt.mark != 0) {
    add_new(list.members,
            os::find_tree({attempt.mark, job.uid, attempt.process, attempt.supervisor, part.known},
                          marks));
  }
  return list;
}

ProcessId command_of(const Job& job, const Members& members) {
  // A background job's command is not named to the daemon, but nothing in the job is older.
  const os::ProcessInfo* first = oldest_of(members);
  const bool is_unnamed = job.rules().is_launched && !job.attempt->exit_code && first != nullptr;
  return is_unnamed ? first->id : job.attempt->process;
}

/// Returns whether there were any.
bool drop_helpers(Members& members, const Job& job, const Strings& helpers) {
  const size_t found = members.size();
  os::drop_helpers(members, helpers, command_of(job, members));
  return members.size() < found;
}

Members among(Members members, const std::vector<ProcessId>& ids) {
  std::erase_if(members, [&](const os::ProcessInfo& one) {
    return std::find(ids.begin(), ids.end(), one.id) == ids.end();
  });
  return members;
}

Members tasks_among(Members members) {
  std::set<int> steps;
  for (const os::ProcessInfo& member : members) {
    if (member.name == os::kStepName) steps.insert(member.id.pid);
  }
  std::erase_if(members, [&](const os::ProcessInfo& one) {
    return !steps.contains(one.parent) || steps.contains(one.id.pid);
  });
  return members;
}

/// For any target but the programs. `srun` would pass a signal on to tasks that have had it.
Members targeted(SignalTarget target, const Job& job, Members members) {
  if (target == SignalTarget::kTasks) return tasks_among(std::move(members));
  if (target == SignalTarget::kCommand) return among(members, {command_of(job, members)});
  std::erase_if(members, [](const os::ProcessInfo& one) {
    return one.name == "srun" || one.name == os::kDetectorName;
  });
  return members;
}

void send_warning(const TreeQuery& query, const Members& members, const std::set<int>& spared,
                  TreeAnswer& answer) {
  const Job& job = query.own.job;
  const int signal = query.warning.signal;
  if (query.warning.target != SignalTarget::kPrograms) {
    for (const os::ProcessInfo& process : targeted(query.warning.target, job, members))
      os::send_signal(process.id, signal);
    return;
  }
  const os::ProcessInfo* oldest = oldest_of(members);
  if (oldest == nullptr) return;
  os::SignalTargets targets =
      os::find_listeners(os::classify(members, signal, query.launchers), oldest->id);
  // Wrappers get the signal only if the job is being stopped, as when it is preempted.
  std::erase_if(targets.wrappers, [&](const os::ProcessInfo& wrapper) {
    return !job.is<Stopping>() || spared.contains(wrapper.id.pid);
  });
  answer.list.awaited = os::signal_programs(targets, signal).awaited;
}

void send_sigterm(const TreeQuery& query, Members members, const std::set<int>& spared,
                  TreeAnswer& answer) {
  const Job& job = query.own.job;
  std::erase_if(members, [&](const auto& one) { return spared.contains(one.id.pid); });
  const os::StopRound round =
      os::terminate_next(members, command_of(job, members), query.launchers);
  if (job.spec->script.interactive && round.awaited.empty())
    os::signal_each(members, SIGHUP);  // A shell ignores SIGTERM.
  answer.list.awaited = round.awaited;
  if (!round.is_allowed) answer.refused_signal = SIGTERM;
}

/// `spared` has the processes of the jobs inside it.
void act_on(const TreeQuery& query, const ProcessList& list, const std::set<int>& spared,
            TreeAnswer& answer) {
  const Job& job = query.own.job;
  if (query.action == ProcessAction::kWarn)
    return send_warning(query, list.members, spared, answer);
  if (query.action == ProcessAction::kLook &&
      (query.awaited.empty() || !among(list.members, query.awaited).empty()))
    return;
  if (query.action <= ProcessAction::kTerminate)
    return send_sigterm(query, list.members, spared, answer);
  if (list.members.empty() && !list.is_unsure) return;
  if (query.action == ProcessAction::kKillCgroup && !list.has_helpers &&
      !job.attempt->cgroup.empty())
    os::Cgroup(job.attempt->cgroup).kill();
  if (!os::signal_each(list.members, SIGKILL)) answer.refused_signal = SIGKILL;
}

void choose_watched(const TreeQuery& query, const Members& members, const std::set<int>& spared,
                    TreeAnswer& answer) {
  constexpr size_t kMostWatched = 64;
  const std::vector<ProcessId>& awaited =
      answer.list.awaited ? *answer.list.awaited : query.awaited;
  const Members left = among(members, awaited);
  if (left.empty()) {
    if (const os::ProcessInfo* oldest = oldest_of(members)) answer.to_watch = {oldest->id};
    return;
  }
  for (size_t i = 0; i < std::min(left.size(), kMostWatched); ++i)
    answer.to_watch.push_back(left[i].id);
  for (const os::ProcessInfo& member : members) {
    if (os::is_named(member, query.launchers) && !spared.contains(member.id.pid) &&
        std::any_of(left.begin(), left.end(),
                    [&](const auto& one) { return one.parent == member.id.pid; }))
      answer.launchers.push_back(member.id);
  }
}

bool has_yet_to_start(const Job& job) {
  if (!job.rules().is_launched) return false;
  const ProcessId& id = job.attempt->supervisor;
  const auto supervisor = os::inspect_process(id.pid);
  return id.pid == 0 || (supervisor && supervisor->id == id &&
                         supervisor->name == protocol::kStartingSupervisorName);
}

}  // namespace

bool is_plainly_empty(const TreeQuery& query) {
  return query.inner.empty() && !needs_search(query.own.job) && has_empty_cgroup(query.own.job);
}

TreeAnswer list_processes(const TreeQuery& query, os::MarkIndex& marks) {
  const Job& job = query.own.job;
  TreeAnswer answer;
  if (job.is_at_work() && has_yet_to_start(job)) {
    answer.list.is_unstarted = true;
    return answer;
  }
  // A supervisor that is stuck on a file system would start the command when that answers.
  if (!job.is_at_work() && !job.attempt->exit_code)
    answer.list.killed_unstarted = kill_if_yet_to_start(job);

  ProcessList list = list_part(query.own, marks);
  list.has_helpers = drop_helpers(list.members, job, query.helpers);
  for (const os::ProcessInfo& member : list.members) answer.own_members.push_back(member.id);
  // Their supervisors must live to report how their own processes ended.
  std::set<int> spared;
  for (const TreeQuery::Part& part : query.inner) {
    Members theirs = list_part(part, marks).members;
    spared.insert(part.job.attempt->supervisor.pid);
    for (const os::ProcessInfo& process : theirs) spared.insert(process.id.pid);
    drop_helpers(theirs, part.job, query.helpers);
    add_new(list.members, theirs);
  }
  act_on(query, list, spared, answer);

  for (const os::ProcessInfo& member : list.members) answer.list.members.push_back(member.name);
  answer.list.is_unsure = list.is_unsure;
  answer.list.has_helpers = list.has_helpers;
  choose_watched(query, list.members, spared, answer);
  if (list.members.empty() && !job.attempt->exit_code)
    answer.list.unreaped_status = unreaped_status(job);
  return answer;
}

bool kill_if_yet_to_start(const Job& job) {
  if (job.attempt->supervisor.pid == 0 || !has_yet_to_start(job)) return false;
  // The supervisor changes its name before it starts the command. With SIGSTOP pending it cannot
  // get past that call, so the second look at its name is final.
  const os::Fd supervisor = os::open_process(job.attempt->supervisor);
  if (!supervisor || !os::send_signal(supervisor, SIGSTOP)) return false;
  const bool unstarted = has_yet_to_start(job);
  return os::send_signal(supervisor, unstarted ? SIGKILL : SIGCONT) && unstarted;
}

std::optional<int> unreaped_status(const Job& job) {
  const ProcessId& supervisor = job.attempt->supervisor;
  if (!job.rules().is_launched || !os::is_alive(supervisor)) return std::nullopt;
  const std::vector<int> children = os::children_of(supervisor.pid);  // The oldest first.
  return children.empty() ? std::nullopt : os::exit_status_of_zombie(children.front());
}

}  // namespace gl::daemon
