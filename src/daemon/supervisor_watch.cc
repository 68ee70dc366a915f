#include "daemon/supervisor_watch.h"

#include <csignal>

#include "daemon/job_tree.h"
#include "daemon/log.h"
#include "os/clock.h"
#include "os/process.h"
#include "os/socket.h"
#include "protocol/helpers.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLauncherPatience = 3s;
/// Enough for an automounter or a sleeping disk, and it doubles if it proves not to be.
constexpr Duration kStartPatience = 10s;
constexpr Duration kStuckPatience = 1500ms;

}  // namespace

SupervisorWatch::SupervisorWatch(Ledger& ledger, Lifecycle& lifecycle, Launcher& launcher,
                                 const StalledStarts& stalls)
    : ledger_(ledger),
      lifecycle_(lifecycle),
      launcher_(launcher),
      stalls_(stalls),
      awake_since_(os::wall_time()) {}

Duration SupervisorWatch::time_since_start(const Job& job) const {
  return os::wall_time() - std::max(job.started_at.value_or(awake_since_), awake_since_);
}

void SupervisorWatch::check() {
  for (const JobId id : std::set(ledger_.running())) {
    LiveJob* job = ledger_.find(id);
    if (job == nullptr || job->kind != JobKind::kBackground || job->state != JobState::kRunning ||
        job->phase != Phase::kCommand)
      continue;
    if (job->supervisor.pid == 0) {
      check_launcher(*job);
      continue;
    }
    const auto supervisor = os::inspect_process(job->supervisor.pid);
    if (!supervisor || supervisor->id != job->supervisor) continue;
    if (supervisor->name != protocol::kStartingSupervisorName) {
      check_end(*job, supervisor->stopped);
    } else if (supervisor->stopped) {
      os::send_signal(job->supervisor, SIGCONT);
    } else {
      check_start(*job);
    }
  }
}

void SupervisorWatch::check_launcher(LiveJob& job) {
  const auto connection = job.client.lock();
  if (!connection || !connection->is_open() || time_since_start(job) < kLauncherPatience ||
      os::wait_readable(connection->fd(), 0ms))
    return;
  log("the launcher has not started job {}; replacing it", job.id);
  launcher_.dismiss();
  connection->close();  // That puts the job back, and a supervisor that comes late is sent away.
}

void SupervisorWatch::check_start(LiveJob& job) {
  if (time_since_start(job) > 250ms) lifecycle_.postpone_time_limit(job);
  const Duration patience =
      std::clamp(job.terms.time_limit.value_or(kStartPatience), kLauncherPatience, kStartPatience) *
      (1 << std::min(stalls_.count_for(job), 2));
  // One that awaits its launch waits for the daemon's own disk.
  if (job.tracking().awaits_launch || time_since_start(job) < patience ||
      !kill_if_yet_to_start(job))
    return;
  const Script& script = job.spec->script;
  lifecycle_.put_back(
      job, formatted(
               "a file system does not answer: its directory {}{} could not be opened within {}",
               script.directory, job.output_path.empty() ? "" : " or its output " + job.output_path,
               format_duration(patience)));
}

void SupervisorWatch::check_end(LiveJob& job, bool stopped) {
  // The command is its oldest child, and stays a zombie for as long as the supervisor is stuck.
  const std::vector<int> children = os::children_of(job.supervisor.pid);
  auto& since = job.tracking().unreported_since;
  if (!children.empty() && os::inspect_process(children.front())) {
    // A command leads a session. Otherwise this is a leftover, and the command has been reaped.
    if (!stopped || ::getsid(children.front()) == children.front()) return since.reset();
  }
  if (!since) since = os::monotonic_time();
  // Once it runs again, it reports the end with all that it knows.
  if (stopped) os::send_signal(job.supervisor, SIGCONT);
  if (os::monotonic_time() - *since < kStuckPatience) return;
  const auto status = unreaped_status(job);
  if (!status) return;
  log("the supervisor of job {} is stuck, and its command has ended", job.id);
  lifecycle_.on_command_end(job, {.job = job.id, .exit_code = *status});
}

}  // namespace gl::daemon
