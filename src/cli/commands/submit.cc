// `submit`, and `shell`, which submits the user's shell.

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/commands/submission.h"
#include "cli/session/attachment.h"
#include "launch/shell_line.h"
#include "os/files.h"
#include "os/process.h"
#include "protocol/codec.h"
#include "term/output.h"

namespace gl::cli {
namespace {

/// Adds the command that follows the options, and the directory that it runs in.
Result<> complete_script(Script& script, const Strings& operands) {
  if (script.shell && !operands.empty()) {
    return fail(Code::kUsage,
                "there is a --command and also {}; put the whole command in one pair of quotes",
                quoted_value(operands.front()));
  }
  if (script.shell ? trim(script.arguments.front()).empty() : operands.empty()) {
    return fail(Code::kUsage,
                "no command to submit; give --command \"python train.py\", or put it after --");
  }
  if (!script.shell) script.arguments = operands;
  script.directory = os::real_path(".");
  if (!script.directory.starts_with('/'))
    return fail(Code::kUsage, "the current directory is gone; change to one that exists");
  script.interactive = script.interactive || launch::needs_terminal(script);
  return {};
}

int submit(Result<JobRequest> job, const Strings& operands, const OutputOptions& output) {
  const auto complete = job ? complete_script(job->spec.script, operands) : pass_on(job);
  const auto reply = complete ? send_submission(output.endpoint, protocol::SubmitRequest{*job})
                              : pass_on(complete);
  if (!reply) return report(reply.error(), output.json);
  const bool attaching =
      reply->interactive && reply->tasks == 0 && !output.quiet && !output.json && has_terminal();
  announce(*reply, output, attaching);
  if (output.json) return print(protocol::to_json(*reply));
  const auto status = attaching ? attach(output.endpoint, reply->id, !reply->existing) : 0;
  return status ? *status : report(status.error());
}

}  // namespace

int submit_command(const Strings& arguments) {
  JobOptions job(Scope::kSubmit);
  OutputOptions output;
  Strings command;
  const Syntax syntax{
      .command = "submit",
      .synopsis = "[OPTIONS] (--command LINE | -- COMMAND [ARGUMENT...])",
      .about =
          "Queue a job that runs in the background, as you, in this directory and with this\n"
          "environment. Its time limit is 24 hours unless you or an admin say otherwise. It has\n"
          "the placeholders of run, and in a sweep %{task.index} and %{param.NAME}.",
      .examples =
          "submit --command \"cd proj && python train.py\" --gpus 2 --memory 40 --time 12\n"
          "submit --gpus 2 --email me@example.com -- python train.py\n"
          "submit --param lr=0.001,0.01 --param bs=16,32 -- python t.py '%{param.lr}' "
          "'%{param.bs}'\n"
          "submit --after 12 -- python eval.py",
      .options = output.after(job.before({})),
      .operands = &command,
      .takes_command = true};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return submit(job.read(), command, output);
}

int shell_command(const Strings& arguments) {
  JobOptions job(Scope::kSubmit, false);
  OutputOptions output;
  const Syntax syntax{
      .command = "shell",
      .synopsis = "[OPTIONS]",
      .about =
          "Queue your shell as an interactive job, and attach to it when it starts. It survives\n"
          "a dropped connection; Ctrl-] detaches. The GPUs go back when the shell and all that it\n"
          "started have ended.",
      .examples = "shell\nshell --gpus 2 --time 4",
      .options = output.after(job.before({}))};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  auto request = job.read();
  if (request) request->spec.script.interactive = true;
  return submit(request, {os::environment_value("SHELL").value_or("bash")}, output);
}

}  // namespace gl::cli
