// For the shells' completion: the ids of the caller's jobs that a command can take.

#include <set>

#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "os/clock.h"
#include "term/output.h"

namespace gl::cli {
namespace {

bool can_take(std::string_view command, const protocol::JobView& job) {
  const bool is_queued = job.state == JobState::kQueued;
  const bool is_running = job.state == JobState::kRunning;
  const bool has_queued = is_queued || (is_running && job.tasks);
  const bool is_submitted = job.kind == JobKind::kBackground || job.tasks;
  if (command == "logs" || command == "log") return job.kind == JobKind::kBackground;
  if (command == "rerun")
    return is_submitted && !job.sweep &&
           (job.ended_at || job.progress.ended != job.progress.succeeded);
  if (command == "show") return true;
  if (command == "hold") return has_queued && !job.held && job.kind != JobKind::kForeground;
  if (command == "release") return job.held;
  if (command == "priority") return has_queued;
  if (command == "attach") return job.terminal && !job.ended_at;
  if (command == "enter") return is_running && !job.tasks && job.kind != JobKind::kReservation;
  return !job.ended_at;
}

}  // namespace

int completions_command(const Strings& arguments) {
  if (arguments.size() != 1) return report({Code::kUsage, "name the command to complete"});
  // A key press must not hang with the daemon.
  const EndpointOptions endpoint{.deadline = os::monotonic_time() + 2 * kShortestPatience};
  std::set<JobId> ids;
  const auto add = [&](const auto& reply) {
    for (const protocol::JobView& job : reply.jobs) {
      if (can_take(arguments.front(), job)) ids.insert(job.id);
    }
  };
  // Ask twice: with each sweep in place of its tasks, and then for a few of the tasks.
  for (const bool folded : {true, false}) {
    const protocol::OverviewRequest active{
        .most_queued = folded ? 200 : 0, .only = {.mine = true}, .folded = folded};
    add(ask_daemon<protocol::Overview>(endpoint, active).value_or(protocol::Overview()));
    const protocol::HistoryRequest ended{.mine = true, .folded = folded};
    add(ask_daemon<protocol::History>(endpoint, ended).value_or(protocol::History()));
  }
  return print(join(ids, "", [](JobId id) { return formatted("{}\n", id); }));
}

}  // namespace gl::cli
