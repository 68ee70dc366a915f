#include "daemon/jobs/supervisor_check.h"

#include <csignal>

#include "daemon/host/process_list.h"
#include "daemon/runtime/log.h"
#include "os/files.h"
#include "protocol/helpers.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLauncherPatience = 3s;
/// Enough for an automounter or a sleeping disk, and it doubles if it proves not to be.
constexpr Duration kStartPatience = 10s;
constexpr Duration kStuckPatience = 1500ms;

/// Copies, as an event for one job may end another.
std::vector<Job> jobs_at_work(const JobTable& table) {
  std::vector<Job> jobs;
  for (const auto& [id, job] : table.leased()) {
    if (job->is_at_work()) jobs.push_back(*job);
  }
  return jobs;
}

}  // namespace

void drop_departed_tasks(const JobTable& table, JobEngine& engine) {
  for (const Job& job : jobs_at_work(table)) {
    std::vector<ExternalTask> tasks = job.attempt->external_tasks;
    const auto has_left = [](const ExternalTask& task) {
      return task.keeper.pid != 0 ? !os::is_alive(task.keeper) : !os::exists(task.folder);
    };
    if (std::erase_if(tasks, has_left) > 0) engine.send(job.id, event::ExternalTasksChanged{tasks});
  }
}

void SupervisorCheck::check() {
  std::erase_if(unreported_since_, [this](const auto& entry) {
    const Job* job = table_.find(entry.first);
    return job == nullptr || !job->is_at_work();
  });
  for (const Job& job : jobs_at_work(table_)) {
    if (job.rules().is_launched) {
      check_background(job);
    } else if (job.rules().keeper == Keeper::kSupervisor && !os::is_alive(job.attempt->process)) {
      engine_.send(job.id, event::CommandVanished{});
    }
  }
  drop_departed_tasks(table_, engine_);
}

Duration SupervisorCheck::time_since_start(const Job& job) const {
  return clock_.now().steady -
         std::max(job.attempt->started_steady.value_or(awake_since_), awake_since_);
}

void SupervisorCheck::check_background(const Job& job) {
  const ProcessId& id = job.attempt->supervisor;
  if (id.pid == 0) return check_launcher(job);
  const auto supervisor = os::inspect_process(id.pid);
  if (!supervisor || supervisor->id != id) return;
  if (supervisor->name != protocol::kStartingSupervisorName) {
    check_end(job, supervisor->stopped);
  } else if (supervisor->stopped) {
    os::send_signal(id, SIGCONT);
  } else {
    check_start(job);
  }
}

void SupervisorCheck::check_launcher(const Job& job) {
  const JobClient* client = engine_.client_of(job.id);
  const auto connection = client != nullptr ? client->connection() : nullptr;
  if (!connection || !connection->is_open() || time_since_start(job) < kLauncherPatience ||
      os::wait_readable(connection->fd(), 0ms))
    return;
  log("the launcher has not started job {}; replacing it", job.id);
  launcher_.dismiss();
  connection->close();  // That requeues the job, and a supervisor that comes late is sent away.
}

void SupervisorCheck::check_start(const Job& job) {
  if (time_since_start(job) > 250ms) engine_.send(job.id, event::StartDelayed{});
  const Duration patience =
      std::clamp(job.terms.time_limit.value_or(kStartPatience), kLauncherPatience, kStartPatience) *
      (1 << std::min(stalls_.count_for(job), 2));
  // One that is still `Starting` waits for the daemon's own disk.
  if (job.is<Starting>() || time_since_start(job) < patience || !kill_if_yet_to_start(job)) return;
  const std::string& output = job.attempt->output_path;
  engine_.send(
      job.id, event::StartStalled{formatted(
                  "a file system does not answer: its directory {}{} could not be opened within {}",
                  job.spec->script.directory, output.empty() ? "" : " or its output " + output,
                  format_duration(patience))});
}

void SupervisorCheck::check_end(const Job& job, bool stopped) {
  const ProcessId& supervisor = job.attempt->supervisor;
  // The command is its oldest child, and stays a zombie for as long as the supervisor is stuck.
  const std::vector<int> children = os::children_of(supervisor.pid);
  if (!children.empty() && os::inspect_process(children.front())) {
    // A command leads a session. Otherwise this is a leftover, and the command has been reaped.
    if (!stopped || ::getsid(children.front()) == children.front())
      return (void)unreported_since_.erase(job.id);
  }
  const Duration now = clock_.now().steady;
  const Duration since = unreported_since_.try_emplace(job.id, now).first->second;
  // Once it runs again, it reports the end with all that it knows.
  if (stopped) os::send_signal(supervisor, SIGCONT);
  if (now - since < kStuckPatience) return;
  const auto status = unreaped_status(job);
  if (!status) return;
  log("the supervisor of job {} is stuck, and its command has ended", job.id);
  engine_.send(job.id, event::CommandExited{*status});
}

}  // namespace gl::daemon
