#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/commands/targets.h"
#include "term/output.h"

namespace gl::cli {

int priority_command(const Strings& arguments) {
  Targets targets;
  OptionalText value;
  const Syntax syntax{.command = "priority",
                      .synopsis = "[OPTIONS] ID... N",
                      .about =
                          "Set the priority of queued jobs. It orders your own jobs, the highest "
                          "first, and moves\nnone past anyone else's.",
                      .examples = "priority 12 10\npriority 13 14 -1",
                      .options = targets.after(
                          {{"--to", "N", "The priority, in place of the last argument", &value}}),
                      .operands = &targets.ids};
  Strings words = arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    // A negative number is no flag.
    if (to_integer<int>(words[i]).value_or(0) < 0 && (i == 0 || words[i - 1] != "--to"))
      words[i].insert(0, "--to=");
  }
  if (const auto status = parse_arguments(syntax, words)) return *status;
  if (!targets.take_last(value))
    return report(
        {Code::kUsage,
         formatted("priority needs a job and a number, as in '{} priority 12 10'", program_name())},
        targets.json);
  const auto priority = parse_priority(value.value_or(""));
  if (!priority) return report(priority.error(), targets.json);
  return send_and_report(targets, protocol::PriorityRequest{.priority = *priority}, 1,
                         [&](const protocol::JobOutcome& /*outcome*/) {
                           return formatted("now has priority {}", *priority);
                         });
}

}  // namespace gl::cli
