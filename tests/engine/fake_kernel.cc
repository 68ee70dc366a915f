#include "fake_kernel.h"

#include <set>

namespace gl::simulation {

int FakeKernel::spawn(Process process) {
  process.since = timeline_.elapsed();
  processes_.emplace(++last_pid_, std::move(process));
  return last_pid_;
}

void FakeKernel::end(int pid, int status) {
  const auto gone = processes_.extract(pid);
  if (!gone) return;
  for (const ExitHandler& handler : exit_handlers_) handler(pid, gone.mapped(), status);
  while (const auto watch = watches_.extract(pid)) {
    timeline_.for_daemon(timeline_.latency(), [registration = watch.mapped()] {
      if (const auto callback = registration.lock()) (*callback)();
    });
  }
}

void FakeKernel::end_after(Duration delay, int pid, int status) {
  timeline_.later(delay, [this, pid, status] { end(pid, status); });
}

void FakeKernel::reboot() {
  processes_.clear();
  watches_.clear();
}

Process* FakeKernel::find(int pid) {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : &found->second;
}

std::optional<os::ProcessInfo> FakeKernel::inspect(int pid) const {
  if (!processes_.contains(pid)) return std::nullopt;
  return os::ProcessInfo{.id = id_of(pid), .name = "python"};
}

std::optional<UserId> FakeKernel::user_of(int pid) const {
  return processes_.contains(pid) ? std::optional(processes_.at(pid).uid) : std::nullopt;
}

std::optional<uint64_t> FakeKernel::mark_of(int pid) const {
  return processes_.contains(pid) ? std::optional(processes_.at(pid).mark) : std::nullopt;
}

std::vector<JobId> FakeKernel::jobs_around(int pid) const {
  if (!processes_.contains(pid) || processes_.at(pid).job == 0) return {};
  return {processes_.at(pid).job};
}

Registration FakeKernel::watch_exit(const ProcessId& process, Callback on_exit) {
  if (!processes_.contains(process.pid)) return nullptr;
  auto kept = std::make_shared<Callback>(std::move(on_exit));
  watches_.emplace(process.pid, kept);
  return kept;
}

std::vector<int> FakeKernel::members_of(const Job& job) const {
  std::vector<int> members;
  for (const auto& [pid, process] : processes_) {
    if (process.mark != 0 && process.mark == job.attempt->mark &&
        pid != job.attempt->supervisor.pid)
      members.push_back(pid);
  }
  return members;
}

daemon::TreeAnswer FakeKernel::carry_out(const daemon::TreeQuery& query) {
  const Job& job = query.own.job;
  const int supervisor = job.attempt->supervisor.pid;
  const bool is_unstarted = find(supervisor) != nullptr && find(supervisor)->has_yet_to_start;
  daemon::TreeAnswer answer;
  if (job.is_at_work() && job.rules().is_launched && (supervisor == 0 || is_unstarted)) {
    answer.list.is_unstarted = true;
    return answer;
  }
  if (is_unstarted && timeline_.daemon_acts()) {
    answer.list.killed_unstarted = true;
    end(supervisor, kKilled);
  }

  const std::vector<int> own = members_of(job);
  std::set<int> members(own.begin(), own.end());
  std::set<int> spared;
  for (const daemon::TreeQuery::Part& part : query.inner) {
    spared.insert(part.job.attempt->supervisor.pid);
    for (const int pid : members_of(part.job)) {
      members.insert(pid);
      spared.insert(pid);
    }
  }
  for (const int pid : members) {
    answer.list.members.emplace_back("python");
    if (query.action == ProcessAction::kLook || !timeline_.daemon_acts()) continue;
    if (query.action == ProcessAction::kWarn) {
      if (!spared.contains(pid) && !find(pid)->ignores_sigterm)
        end_after(timeline_.latency(), pid, 0);
    } else if (query.action != ProcessAction::kTerminate) {
      end_after(timeline_.latency(), pid, kKilled);
    } else if (!spared.contains(pid) && !find(pid)->ignores_sigterm) {
      end_after(timeline_.latency(), pid, kTerminated);
    }
  }
  if (!members.empty()) answer.to_watch = {id_of(*members.begin())};
  return answer;
}

void FakeKernel::list(daemon::TreeQuery query,
                      std::function<void(const daemon::TreeAnswer&)> done) {
  if (timeline_.one_in(2)) return done(carry_out(query));
  // As on another thread: the processes may change before the loop has the answer.
  timeline_.for_daemon(timeline_.latency(), [this, query = std::move(query),
                                             done = std::move(done)] {
    timeline_.for_daemon(timeline_.latency(), [done, answer = carry_out(query)] { done(answer); });
  });
}

}  // namespace gl::simulation
