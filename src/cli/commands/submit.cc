// `submit`, and `shell`, which submits the user's shell.

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/commands/mistakes.h"
#include "cli/commands/snapshots.h"
#include "cli/commands/submission.h"
#include "cli/session/attachment.h"
#include "client/job_output.h"
#include "client/job_wait.h"
#include "launch/shell_line.h"
#include "os/files.h"
#include "os/process.h"
#include "protocol/codec.h"
#include "term/output.h"

namespace gl::cli {
namespace {

/// Adds the command that follows the options, and the directory that it runs in.
Result<> complete_script(Spec& spec, const Strings& operands) {
  Script& script = spec.script;
  if (!spec.plan.commands.empty() && !operands.empty())
    return fail(Code::kUsage, "--file has the commands, so leave out {}",
                quoted_value(operands.front()));
  if (script.shell && !operands.empty() && to_integer<int>(script.arguments.front()))
    return fail(Code::kUsage, "-c takes a command here; for Slurm's flag, use --cpus N");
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
  script.interactive =
      script.interactive || (spec.plan.commands.empty() && launch::needs_terminal(script));
  return {};
}

struct SubmitOptions {
  OutputOptions output;
  bool snapshot = false;
  bool wait = false;
};

bool has_active_jobs(const EndpointOptions& endpoint) {
  const auto own = ask_daemon<protocol::Overview>(
      endpoint, protocol::OverviewRequest{.most_queued = 1, .only = {.mine = true}});
  return own && !own->jobs.empty();
}

Result<protocol::SubmitReply> send_job(JobRequest job, const SubmitOptions& options,
                                       Strings warnings) {
  const EndpointOptions& endpoint = options.output.endpoint;
  Snapshot& snapshot = job.spec.script.snapshot;
  if (options.snapshot) {
    auto taken = take_snapshot(endpoint, job.spec.script, warnings);
    if (!taken) return pass_on(taken);
    snapshot = std::move(*taken);
  }
  auto reply = send_submission(endpoint, protocol::SubmitRequest{job});
  if (reply && !reply->existing) {
    note_snapshot_user(snapshot, reply->id);
    reply->warnings.insert(reply->warnings.begin(), warnings.begin(), warnings.end());
  } else if (reply || exit_status_for(reply.error().code) != kExitOwnFailure) {
    discard_snapshot(snapshot);  // After any other failure the job may be queued all the same.
  }
  return reply;
}

int wait_for_end(const OutputOptions& output, JobId id) {
  if (!output.quiet && !output.json && has_terminal())
    print("Waiting for its end. Ctrl-C leaves it running.\n");
  auto ended = JobWait(output.endpoint, {id}).await();
  if (!ended) return report(ended.error(), output.json);
  protocol::JobView job = ended->value_or(protocol::JobView());
  if (output.json) {
    add_failure(output.endpoint, job);
    print(protocol::to_json(job));
  } else if (!output.quiet) {
    print(fitted("Job " + end_of(job)));
  }
  return exit_status_of(job);
}

int submit(const JobRequest& job, const SubmitOptions& options, Strings warnings = {}) {
  const OutputOptions& output = options.output;
  const auto reply = send_job(job, options, std::move(warnings));
  if (!reply) return report(reply.error(), output.json);
  const bool attaching =
      reply->interactive && reply->tasks == 0 && !output.quiet && !output.json && has_terminal();
  announce(*reply, output, attaching);
  const auto status = attaching ? attach(output.endpoint, reply->id, !reply->existing) : 0;
  if (!status) return report(status.error());
  if (options.wait) return wait_for_end(output, reply->id);
  return output.json ? print(protocol::to_json(*reply)) : *status;
}

}  // namespace

int submit_command(const Strings& arguments) {
  JobOptions job(Scope::kSubmit);
  SubmitOptions options;
  Strings command;
  const Syntax syntax{
      .command = "submit",
      .synopsis = "[OPTIONS] (-- COMMAND... | --command LINE | --file FILE)",
      .about =
          "Queue a job that runs in the background, as you, in this directory and with this\n"
          "environment. Its time limit is 24 hours unless you or an admin say otherwise. It has\n"
          "the placeholders of run, and in a sweep %{task.index} and %{param.NAME}.",
      .examples =
          "submit --command \"cd proj && python train.py\" --gpus 2 --memory 40 --time 12\n"
          "submit --gpus 2 --email me@example.com -- python train.py\n"
          "submit --param lr=0.001,0.01 --param bs=16,32 -- python t.py '%{param.lr}' "
          "'%{param.bs}'\n"
          "submit --snapshot --file commands.txt\n"
          "submit --after 12 -- python eval.py",
      .options = options.output.after(job.before(
          {{"--snapshot", "", "Run it in a copy of the git working tree as it is now",
            &options.snapshot},
           {"--wait", "", "Then wait for it to end, and exit as it did", &options.wait}})),
      .operands = &command,
      .takes_command = true};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  auto request = job.read();
  const auto complete = request ? complete_script(request->spec, command) : pass_on(request);
  const auto warnings =
      complete ? find_mistakes(*request, {arguments, syntax.options,
                                          [&] { return has_active_jobs(options.output.endpoint); }})
               : pass_on(complete);
  if (!warnings) return report(warnings.error(), options.output.json);
  return submit(*request, options, *warnings);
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
  const auto complete =
      request ? complete_script(request->spec, {os::environment_value("SHELL").value_or("bash")})
              : pass_on(request);
  if (!complete) return report(complete.error(), output.json);
  request->spec.script.interactive = true;
  return submit(*request, {output});
}

}  // namespace gl::cli
