#include "cli/commands/commands.h"
#include "cli/commands/submission.h"
#include "protocol/codec.h"
#include "term/output.h"

namespace gl::cli {

int rerun_command(const Strings& arguments) {
  OutputOptions output;
  Strings operands;
  const Syntax syntax{
      .command = "rerun",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Submit your ended jobs or sweeps again, as new ones: the same command, directory and\n"
          "options, with the environment that you have now.",
      .examples = "rerun 12",
      .options = output.after({}),
      .operands = &operands};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto ids = parse_job_ids(operands);
  if (!ids) return report(ids.error(), output.json);
  protocol::JobsReport<protocol::SubmitReply> all;
  for (const JobId id : *ids) {
    const auto reply = send_submission(output.endpoint, protocol::RerunRequest{id});
    if (reply) {
      announce(all.jobs.emplace_back(*reply), output, false);
      continue;
    }
    if (!all.error) all.error = reply.error();
    if (!output.json) say(reply.error().message);
  }
  if (output.json) print(protocol::to_json(all));
  return all.error ? exit_status_for(all.error->code) : 0;
}

}  // namespace gl::cli
