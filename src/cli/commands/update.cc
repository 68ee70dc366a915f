#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/commands/targets.h"
#include "term/output.h"

namespace gl::cli {

int update_command(const Strings& arguments) {
  Targets targets;
  ChangeOptions changes;
  const Syntax syntax{
      .command = "update",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Change a queued job, or the queued tasks of a sweep. It keeps its place, unless it "
          "asks\n"
          "for more GPUs. A running job can get another name and a lower time limit.",
      .examples = "update 12 --gpus 1 --time 4\nupdate 20 --max-parallel 2",
      .options = targets.after(changes.before({})),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto change = changes.read();
  if (!change) return report(change.error(), targets.json);
  return send_and_report(targets, protocol::UpdateRequest{.change = *change}, 1,
                         [](const protocol::JobOutcome& /*outcome*/) { return "is updated"; });
}

}  // namespace gl::cli
