// submit, shell and rerun: the commands that queue background jobs.

#include <sys/stat.h>

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/session/attachment.h"
#include "client/daemon_link.h"
#include "launch/shell_line.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

struct OutputOptions {
  EndpointOptions endpoint;
  bool quiet = false;
  bool json = false;

  std::vector<Option> after(std::vector<Option> own) {
    own.push_back({"--quiet,-q", "", "Print only the job's id", &quiet});
    own.push_back(json_option(json));
    return endpoint.after(std::move(own));
  }
};

struct SubmitOptions {
  JobOptions job;
  OutputOptions output_options;
  OptionalText line;
  Strings arguments;
  OptionalText output;
  OptionalText email;
  OptionalText key;
  bool interactive = false;
  OptionalText array;
  Strings params;
  OptionalText max_parallel;
  Strings after;
  Strings after_any;
  OptionalText begin;
  OptionalText retries;
  bool hold = false;
};

protocol::SubmitEnvironment own_submit_environment(const Endpoint& endpoint) {
  protocol::SubmitEnvironment own{os::own_environment(), static_cast<int>(::umask(022))};
  ::umask(own.umask);
  // Those of a task that is submitting would mislead the new job.
  std::erase_if(own.environment, [&](const std::string& variable) {
    return variable.starts_with("GPU_LEASE_TASK_INDEX=") ||
           variable.starts_with("GPU_LEASE_SWEEP_ID=") ||
           (!endpoint.personal && variable.starts_with("GPU_LEASE_SOCKET="));
  });
  // So that gpu-lease commands inside the job find the same daemon, from any directory.
  if (!endpoint.flags.empty() || named_socket({}))
    own.environment.push_back("GPU_LEASE_SOCKET=" + os::absolute_path(endpoint.socket));
  return own;
}

Result<Script> make_script(const SubmitOptions& options) {
  if (options.line && !options.arguments.empty()) {
    return fail(Code::kUsage,
                "there is a --command and also {}; put the whole command in one pair of quotes",
                quoted_value(options.arguments.front()));
  }
  if (options.arguments.empty() && trim(options.line.value_or("")).empty()) {
    return fail(Code::kUsage,
                "no command to submit; give --command \"python train.py\", or put it after --");
  }
  Script script{.arguments = options.line ? Strings{*options.line} : options.arguments,
                .shell = options.line.has_value(),
                .variables = options.job.variables,
                .directory = os::real_path("."),
                .output = options.output.value_or("")};
  if (!script.directory.starts_with('/'))
    return fail(Code::kUsage, "the current directory is gone; change to one that exists");
  if (const auto home = os::environment_value("HOME"); home && script.output.starts_with("~/"))
    script.output.replace(0, 1, *home);
  script.interactive = options.interactive || launch::needs_terminal(script);
  return script;
}

Result<Conditions> make_conditions(const SubmitOptions& options) {
  // An empty --after, as from a variable that was never set, must not mean "at once".
  const auto after = parse_job_ids(options.after, options.after.size());
  if (!after) return pass_on(after);
  const auto after_any = parse_job_ids(options.after_any, options.after_any.size());
  if (!after_any) return pass_on(after_any);
  Conditions conditions{.after = *after, .after_any = *after_any, .held = options.hold};
  if (options.begin) {
    const auto moment = parse_future_time(*options.begin, os::wall_time());
    if (!moment) return pass_on(moment);
    conditions.begin_at = *moment;
  }
  return conditions;
}

Result<protocol::SubmitRequest> make_request(const SubmitOptions& options) {
  protocol::SubmitRequest request{.key = options.key.value_or(""),
                                  .email = std::string(trim(options.email.value_or("")))};
  if (auto read = options.job.fill(request); !read) return pass_on(read);
  const auto script = make_script(options);
  if (!script) return pass_on(script);
  const auto conditions = make_conditions(options);
  if (!conditions) return pass_on(conditions);
  const auto retries = number_flag("--retries", options.retries, 0, 0);
  if (!retries) return pass_on(retries);
  const auto max_parallel = number_flag("--max-parallel", options.max_parallel, 1, 0);
  if (!max_parallel) return pass_on(max_parallel);
  if (options.array == "") return fail(Code::kUsage, "--array is empty; write it like 0-99");
  request.script = *script;
  request.conditions = *conditions;
  request.retries = *retries;
  request.plan = {options.array.value_or(""), options.params, *max_parallel};
  return request;
}

template <typename Message>
Result<protocol::SubmitReply> send(const EndpointOptions& options, Message message) {
  const auto endpoint = find_endpoint(options);
  if (!endpoint) return pass_on(endpoint);
  message.submitter = own_submit_environment(*endpoint);
  auto link = DaemonLink::connect(*endpoint);
  if (!link) return pass_on(link);
  auto reply = link->ask<protocol::SubmitReply>(message);
  if (!reply && reply.error().code == Code::kNoDaemon) {
    return fail(Code::kNoDaemon,
                "the daemon did not answer, so the job may or may not be queued; look at '{} "
                "status', or submit with --key, which is safe to repeat",
                program_name());
  }
  return reply;
}

void announce(const protocol::SubmitReply& reply, const OutputOptions& output_options,
              bool attaching) {
  for (const std::string& warning : reply.warnings) say("warning: " + warning);
  if (output_options.json) return;
  if (output_options.quiet) return (void)print(formatted("{}\n", reply.id));
  std::string text = formatted("Job {} submitted to queue\n", reply.id);
  if (reply.existing) text += "That was earlier, with the same --key; nothing new was queued.\n";
  if (reply.tasks > 0) {
    text += formatted("It is a sweep of {}{}.\n", counted(reply.tasks, "task"),
                      reply.first_task ? formatted(": jobs {} to {}", *reply.first_task,
                                                   *reply.first_task + reply.tasks - 1)
                                       : "");
  } else if (!attaching) {
    text += formatted("{}Time limit: {}. {}: {} {} {}\n",
                      reply.simulated ? "The GPUs are simulated. " : "",
                      reply.time_limit ? format_duration(*reply.time_limit) : "none",
                      reply.interactive ? "Terminal" : "Output", program_name(),
                      reply.interactive ? "attach" : "logs -f", reply.id);
  }
  if (reply.waits && !attaching)
    text +=
        formatted("It waits: {}. It {}.\n", printable(reply.reason), start_phrase(reply.expected));
  print(text);
}

int submit(const SubmitOptions& options) {
  const OutputOptions& output_options = options.output_options;
  const auto request = make_request(options);
  const auto reply = request ? send(output_options.endpoint, *request) : pass_on(request);
  if (!reply) return report(reply.error(), output_options.json);
  const bool attaching = reply->interactive && reply->tasks == 0 && !output_options.quiet &&
                         !output_options.json && has_terminal();
  announce(*reply, output_options, attaching);
  if (output_options.json) return print(protocol::to_json(*reply));
  const auto status = attaching ? attach(output_options.endpoint, reply->id, !reply->existing) : 0;
  return status ? *status : report(status.error());
}

}  // namespace

int submit_command(const Strings& arguments) {
  SubmitOptions options;
  const Syntax syntax{
      .command = "submit",
      .synopsis = "[OPTIONS] (--command LINE | -- COMMAND [ARGUMENT...])",
      .about =
          "Queue a job that runs in the background, as you, in this directory and with this\n"
          "environment. Its time limit is 24 hours unless you or an admin say otherwise. It has "
          "the\n"
          "placeholders of run, and in a sweep %{task.index} and %{param.NAME}.",
      .examples =
          "submit --command \"cd proj && python train.py\" --gpus 2 --memory 40 --time 12\n"
          "submit --gpus 2 --email me@example.com -- python train.py\n"
          "submit --param lr=0.001,0.01 --param bs=16,32 -- python t.py '%{param.lr}' "
          "'%{param.bs}'\n"
          "submit --after 12 -- python eval.py",
      .options = options.output_options.after(options.job.before({
          {"--command,-c", "LINE", "A line for bash, in place of a command after --",
           &options.line},
          {"--output", "FILE", "Write output and errors there, in place of the logs",
           &options.output},
          {"--email", "ADDRESS", "Send mail when it ends or nears its limit", &options.email},
          {"--interactive", "", "Give it a terminal, as a bare shell or REPL gets unasked",
           &options.interactive},
          {"--array", "LIST", "A task for each index: 0-99, 1,3,5 or 0-90:10", &options.array},
          {"--param", "NAME=A,B", "A task for each value; several give every combination",
           &options.params},
          {"--max-parallel", "N", "At most this many tasks at once", &options.max_parallel},
          {"--after", "ID,...", "Start when these have succeeded; cancel if one has not",
           &options.after},
          {"--after-any", "ID,...", "Start when these have ended, in any way", &options.after_any},
          {"--begin", "TIME", "Not before then: 22:00, 2027-01-31T22:00 or +2h", &options.begin},
          {"--hold", "", "Not before it is released", &options.hold},
          {"--retries", "N", "Run it up to N more times if it fails or is lost", &options.retries},
          {"--key", "TEXT", "Safe to repeat: the same key gives you the same job", &options.key},
      })),
      .operands = &options.arguments,
      .takes_command = true};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return submit(options);
}

int shell_command(const Strings& arguments) {
  SubmitOptions options{.arguments = {os::environment_value("SHELL").value_or("bash")},
                        .interactive = true};
  const Syntax syntax{
      .command = "shell",
      .synopsis = "[OPTIONS]",
      .about =
          "Queue your shell as an interactive job, and attach to it when it starts. It survives\n"
          "a dropped connection; Ctrl-] detaches. The GPUs go back when the shell and all that it\n"
          "started have ended.",
      .examples = "shell\nshell --gpus 2 --time 4",
      .options = options.output_options.after(options.job.before({}))};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return submit(options);
}

int rerun_command(const Strings& arguments) {
  OutputOptions output_options;
  Strings operands;
  const Syntax syntax{
      .command = "rerun",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Submit your ended jobs or sweeps again, as new ones: the same command, directory and\n"
          "options, with the environment that you have now.",
      .examples = "rerun 12",
      .options = output_options.after({}),
      .operands = &operands};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto ids = parse_job_ids(operands);
  if (!ids) return report(ids.error(), output_options.json);
  protocol::JobsReport<protocol::SubmitReply> all;
  for (const JobId id : *ids) {
    const auto reply = send(output_options.endpoint, protocol::RerunRequest{id});
    if (reply) {
      announce(all.jobs.emplace_back(*reply), output_options, false);
      continue;
    }
    if (!all.error) all.error = reply.error();
    if (!output_options.json) say(reply.error().message);
  }
  if (output_options.json) print(protocol::to_json(all));
  return all.error ? exit_status_for(all.error->code) : 0;
}

}  // namespace gl::cli
