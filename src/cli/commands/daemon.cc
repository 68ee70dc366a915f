#include "cli/commands/commands.h"
#include "client/endpoint.h"
#include "os/files.h"
#include "os/spawn.h"
#include "protocol/messages.h"
#include "term/output.h"

namespace gl::cli {
namespace {

struct DaemonOptions {
  Strings paths;
  OptionalText socket;
  OptionalText state_dir;
  OptionalText config;
  OptionalText simulate;
  bool unlock = false;
};

Result<Strings> daemon_arguments(DaemonOptions options) {
  if (options.socket) options.paths.push_back(*options.socket);
  if (options.paths.size() > 1 && options.paths.front() != options.paths.back()) {
    return fail(Code::kUsage, "two sockets were named, {} and {}; give one",
                quoted_value(options.paths.front()), quoted_value(options.paths.back()));
  }
  if (!options.paths.empty()) options.socket = options.paths.front();
  const std::string socket =
      os::absolute_path(named_socket(options.socket).value_or(protocol::kMachineSocket));
  const bool for_machine = protocol::is_machine_socket(socket);
  const std::string state_dir =
      options.state_dir.value_or(for_machine ? "/var/lib/gpu-lease" : socket + ".state");
  if (!options.config && os::exists(protocol::kMachineConfig)) {
    options.config = protocol::kMachineConfig;
  }

  const auto program = os::find_companion("gpu-leased");
  if (!program) return pass_on(program);
  Strings arguments{*program, "--socket=" + socket, "--state-dir=" + os::absolute_path(state_dir)};
  if (options.config) arguments.push_back("--config=" + os::absolute_path(*options.config));
  if (const auto machine = simulated_machine(options.simulate)) {
    arguments.push_back("--simulate=" + *machine);
  }
  if (options.unlock) arguments.emplace_back("--unlock");
  return arguments;
}

}  // namespace

int daemon_command(const Strings& arguments) {
  DaemonOptions options;
  const Syntax syntax{
      .command = "daemon",
      .synopsis = "[PATH] [OPTIONS]",
      .about =
          "Run the daemon in the foreground, listening at PATH and logging to stderr. As root,\n"
          "it fences each job off the GPUs of others. Stopping it disturbs no job.",
      .examples = "daemon\ndaemon /tmp/demo.sock --simulate 8",
      .options = {{"--socket", "PATH", "The same as PATH (default /var/run/gpu-lease.sock)",
                   &options.socket},
                  {"--state-dir", "DIR", "Default /var/lib/gpu-lease, or PATH.state",
                   &options.state_dir},
                  {"--config", "FILE", "Default /etc/gpu-lease/config.toml, if it exists",
                   &options.config},
                  {"--simulate", "N|FILE", "Simulate N GPUs, or the machine in a JSON file",
                   &options.simulate},
                  {"--unlock", "", "Only restore the device files that a stopped daemon locked",
                   &options.unlock}},
      .operands = &options.paths};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto command = daemon_arguments(options);
  if (!command) return report(command.error());
  ::execv(command->front().c_str(), os::exec_array(*command).data());
  return report(os::cannot("execute", command->front()).value());
}

}  // namespace gl::cli
