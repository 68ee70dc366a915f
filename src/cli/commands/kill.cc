#include "cli/commands/commands.h"
#include "cli/commands/targets.h"
#include "os/process.h"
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
  OptionalText agent;
  const Syntax syntax{
      .command = "kill",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Stop jobs or sweeps. A waiting job leaves the queue. A running job's program gets\n"
          "SIGTERM first, and then its other processes do. What is left after the grace period\n"
          "gets SIGKILL.",
      .examples = "kill 12\nkill 12 13 14\nkill --mine\nkill --agent claude-2\nkill --any-user 15",
      .options = targets.after(
          {{"--mine", "", "All of your own jobs", &mine},
           {"--agent", "NAME", "Only this agent's jobs; with no id, all of them", &agent}}),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  // An empty name, as from a variable that was never set, must not mean every agent.
  if (agent && agent->empty())
    return report({Code::kUsage, "--agent is empty; give the agent's name"}, targets.json);
  if (agent) targets.if_none = formatted("The agent {} has no active jobs", quoted_value(*agent));
  // Never with `mine`, which an older daemon would take for all of the caller's jobs.
  const protocol::KillRequest request{
      .mine = mine && !agent, .agent = agent.value_or(""), .by_agent = os::own_agent()};
  return send_and_report(targets, request, mine || agent ? 0 : 1, describe_kill);
}

}  // namespace gl::cli
