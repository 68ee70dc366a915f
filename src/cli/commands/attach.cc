#include "cli/commands/commands.h"
#include "cli/session/attachment.h"
#include "term/output.h"

namespace gl::cli {

int attach_command(const Strings& arguments) {
  EndpointOptions endpoint;
  Strings ids;
  const Syntax syntax{
      .command = "attach",
      .synopsis = "[OPTIONS] ID",
      .about =
          "Return to the terminal of your interactive job. Ctrl-] detaches, and leaves it running.",
      .examples = "attach 12",
      .options = endpoint.after({}),
      .operands = &ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto id = parse_one_job_id(ids);
  const auto status = id ? attach(endpoint, *id, false) : pass_on(id);
  return status ? *status : report(status.error());
}

}  // namespace gl::cli
