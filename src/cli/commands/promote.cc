#include "cli/commands/commands.h"
#include "cli/commands/targets.h"
#include "term/output.h"

namespace gl::cli {

int promote_command(const Strings& arguments) {
  Targets targets;
  const Syntax syntax{
      .command = "admin promote",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Move queued jobs to the front of the queue, past other people's and past any promise.",
      .examples = "admin promote 12",
      .options = targets.endpoint.after({json_option(targets.json)}),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return send_and_report(
      targets, protocol::PromoteRequest{}, 1,
      [](const protocol::JobOutcome& /*outcome*/) { return "is at the front of the queue"; });
}

}  // namespace gl::cli
