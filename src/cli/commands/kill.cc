#include "cli/commands/commands.h"
#include "cli/commands/targets.h"
#include "term/output.h"

namespace gl::cli {
namespace {

std::string describe_kill(const protocol::JobOutcome& outcome) {
  const JobState state = outcome.state.value_or(JobState::kRunning);
  if (state == JobState::kRunning || state == JobState::kQueued) return "is being stopped";
  if (state == JobState::kCancelled) return "is cancelled";
  return formatted("has ended: {}", name_of(state));
}

}  // namespace

int kill_command(const Strings& arguments) {
  Targets targets;
  bool mine = false;
  const Syntax syntax{
      .command = "kill",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Stop jobs or sweeps. A waiting job leaves the queue. Every process of a running one\n"
          "gets SIGTERM, and SIGKILL if it is still there after the grace period.",
      .examples = "kill 12\nkill 12 13 14\nkill --mine\nkill --any-user 15",
      .options = targets.after({{"--mine", "", "All of your own jobs", &mine}}),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return send_and_report(targets, protocol::KillRequest{.mine = mine}, mine ? 0 : 1, describe_kill);
}

}  // namespace gl::cli
