#include "cli/commands/commands.h"
#include "cli/commands/targets.h"
#include "term/output.h"

namespace gl::cli {

int extend_command(const Strings& arguments) {
  Targets targets;
  OptionalText extra;
  bool force = false;
  const Syntax syntax{
      .command = "extend",
      .synopsis = "[OPTIONS] ID... DURATION",
      .about =
          "Add to the time limit of queued or running jobs, up to the maximum, and as far as\n"
          "that delays no promised start.",
      .examples = "extend 12 2h\nextend 12 13 --time 30m",
      .options = targets.after(
          {{"--time,--by,-t", "DURATION", "The time to add, in place of the last argument", &extra},
           {"--force", "", "As an admin, even if it breaks a promised start", &force}}),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  if (!targets.take_last(extra))
    return report({Code::kUsage, formatted("extend needs a job and a time, as in '{} extend 12 2h'",
                                           program_name())},
                  targets.json);
  const auto by = parse_duration(extra.value_or(""));
  if (!by) return report(by.error(), targets.json);
  return send_and_report(targets, protocol::ExtendRequest{.by = *by, .force = force}, 1,
                         [](const protocol::JobOutcome& outcome) {
                           return "now has a time limit of " +
                                  format_duration(outcome.time_limit.value_or(Duration()));
                         });
}

}  // namespace gl::cli
