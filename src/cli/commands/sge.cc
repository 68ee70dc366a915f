// What Grid Engine calls on a node: a prolog and an epilog, or a starter method.

#include <thread>

#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "cluster/grid_engine.h"
#include "launch/exec.h"
#include "launch/framework_variables.h"
#include "launch/placement.h"
#include "os/clock.h"
#include "os/process.h"
#include "os/socket.h"
#include "term/command_set.h"
#include "term/output.h"

namespace gl::cli {
namespace {

using namespace std::chrono_literals;

// Any other status but 0 would put the whole queue in error.
constexpr int kReschedule = 99;
constexpr int kJobError = 100;

struct SgeOptions {
  OptionalText socket;
  OptionalText resource;
  Strings operands;

  std::optional<int> parse(Syntax syntax, const Strings& arguments) {
    syntax.options = {
        {"--resource", "NAME", "The complex that counts GPUs (default gpu)", &resource},
        {"--socket", "PATH", "The daemon's socket", &socket}};
    syntax.operands = &operands;
    return parse_arguments(syntax, arguments);
  }
};

Result<protocol::Granted> ask(const SgeOptions& options, const protocol::ExternalRequest& request) {
  const Endpoint endpoint{named_socket(options.socket).value_or(protocol::kMachineSocket)};
  auto link = DaemonLink::connect(endpoint);
  if (!link) return pass_on(link);
  // The variable comes from the job, whose owner must not answer root.
  if (const auto peer = os::peer_of(link->fd()); ::geteuid() == 0 && (!peer || peer->uid != 0))
    return fail(Code::kUsage, "the daemon at {} is not root's; name the node's with --socket",
                endpoint.socket);
  return link->ask<protocol::Granted>(request);
}

/// Leases the job's GPUs, and returns the variables that tell it which.
Result<Strings> lease(const SgeOptions& options, const cluster::GridEngineJob& job,
                      Duration patience) {
  const auto count = job.count_of(options.resource.value_or("gpu"));
  if (!count) return pass_on(count);
  if (*count == 0) return Strings{"CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES="};
  protocol::ExternalRequest request = job.request();
  request.count = *count;
  // Grid Engine counts a GPU as free a moment before the driver has let go of it.
  const Duration deadline = os::monotonic_time() + patience;
  auto grant = ask(options, request);
  for (; !grant && grant.error().code == Code::kBusy && os::monotonic_time() < deadline;
       grant = ask(options, request))
    std::this_thread::sleep_for(250ms);
  if (!grant) return pass_on(grant);
  Strings variables =
      launch::placement_variables({grant->job, grant->port, grant->gpus, grant->simulated});
  // Numbers would count the GPUs that the job can open, which depends on the lock.
  const auto mask =
      launch::gpu_names_as(grant->amd ? "index" : "uuid", grant->gpus).value_or(Strings());
  for (std::string& variable : launch::mask_variables(join(mask, ","), grant->amd))
    variables.push_back(std::move(variable));
  return variables;
}

int refuse(const Error& error) {
  say(error.message.substr(0, error.message.rfind("; add --wait")));
  return exit_status_for(error.code) == exit_status_for(Code::kUsage) || error.code == Code::kDenied
             ? kJobError
             : kReschedule;
}

int prolog_command(const Strings& arguments) {
  SgeOptions options;
  if (const auto status = options.parse(
          {"sge prolog", "[OPTIONS]",
           "As root, lease the GPUs that the job asked Grid Engine for, open them to its extra "
           "group\n"
           "and set its variables. Exits with 99 to reschedule it, or 100 if it can never run.",
           "sge prolog"},
          arguments))
    return *status == 0 ? 0 : kJobError;
  const auto job = cluster::GridEngineJob::find();
  const auto variables = job ? lease(options, *job, 3s) : pass_on(job);
  const auto told = variables ? job->add_variables(*variables) : pass_on(variables);
  return told ? 0 : refuse(told.error());
}

int epilog_command(const Strings& arguments) {
  SgeOptions options;
  if (options.parse({"sge epilog", "[OPTIONS]",
                     "Give the job's GPUs back. It always exits with 0, as the lease ends with the "
                     "job anyway.",
                     "sge epilog"},
                    arguments))
    return 0;
  const auto job = cluster::GridEngineJob::find();
  protocol::ExternalRequest request = job ? job->request() : protocol::ExternalRequest();
  request.release = true;
  if (const auto released = job ? ask(options, request) : pass_on(job); !released)
    say(released.error().message);
  return 0;
}

int starter_command(const Strings& arguments) {
  SgeOptions options;
  if (const auto status =
          options.parse({.command = "sge starter",
                         .synopsis = "[OPTIONS] -- SCRIPT [ARGUMENT...]",
                         .about = "As a queue's starter_method, do what the prolog does on each "
                                  "node of a parallel job,\nand then start the job or task.",
                         .examples = "sge starter --",
                         .takes_command = true},
                        arguments))
    return *status == 0 ? 0 : kJobError;
  if (options.operands.empty())
    return refuse(
        {Code::kUsage, "no script to start; set this command as a queue's starter_method"});
  const auto job = cluster::GridEngineJob::find();
  const auto variables = job ? lease(options, *job, 60s) : pass_on(job);
  if (!variables) return refuse(variables.error());

  launch::Command command{options.operands, *variables};
  // Start it as the shepherd would have.
  const auto shell = os::environment_value("SGE_STARTER_SHELL_PATH");
  const std::string mode =
      os::environment_value("SGE_STARTER_SHELL_START_MODE").value_or("unix_behavior");
  const bool is_line =
      command.arguments.size() == 1 && ::access(command.arguments.front().c_str(), F_OK) != 0;
  const bool is_script = command.arguments.front().find("/job_scripts/") != std::string::npos;
  if (is_line || job->is_shell_line()) {
    command.arguments = {shell.value_or("/bin/sh"), "-c", join(command.arguments, " ")};
  } else if (shell && is_script && mode != "unix_behavior") {
    command.arguments.insert(command.arguments.begin(), *shell);
    if (os::environment_value("SGE_STARTER_USE_LOGIN_SHELL") == "true")
      command.arguments.insert(command.arguments.begin() + 1, "-l");
  }
  const auto [status, message] = launch::become_command(command);
  say(message);
  return status;
}

constexpr auto kSgeCommands = std::to_array<Command>({
    {"prolog", "Lease a job's GPUs", prolog_command},
    {"epilog", "Give them back", epilog_command},
    {"starter", "Lease them on each node of a parallel job", starter_command},
});

}  // namespace

int sge_command(const Strings& arguments) {
  const int status = CommandSet{" sge", "Assign and enforce the GPUs that Grid Engine only counts.",
                                kSgeCommands, "sge prolog\nsge epilog"}
                         .dispatch(arguments);
  return status == exit_status_for(Code::kUsage) ? kJobError : status;
}

}  // namespace gl::cli
