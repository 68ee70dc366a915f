// The client, under the names gpu-lease and gpuq.

#include <array>

#include "cli/commands.h"
#include "cli/output.h"
#include "core/version.h"
#include "os/spawn.h"

namespace gl::cli {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(const Strings&);
};

constexpr auto kCommands = std::to_array<Command>({
    {"run", "Lease GPUs to a command", run_command},
    {"submit", "Queue a background job, or a sweep of them", submit_command},
    {"shell", "Queue an interactive shell with GPUs, and attach to it", shell_command},
    {"status", "Show the GPUs, and the jobs that hold or wait for them", status_command},
    {"show", "Show one job", show_command},
    {"logs", "Print a background job's output", logs_command},
    {"attach", "Return to an interactive job's terminal", attach_command},
    {"wait", "Wait for jobs to end, and exit as they did", wait_command},
    {"history", "List jobs that have ended", history_command},
    {"kill", "Stop jobs", kill_command},
    {"extend", "Give jobs more time", extend_command},
    {"hold", "Keep queued jobs from starting", hold_command},
    {"release", "Let held jobs start", release_command},
    {"rerun", "Submit ended jobs again", rerun_command},
    {"ids", "Inside a job, print its GPUs under every name", ids_command},
    {"admin", "For admins: try the notifications", admin_command},
    {"daemon", "Run the daemon in the foreground", daemon_command},
});

int print_help() {
  std::string text =
      formatted("Usage: {} COMMAND [OPTIONS]\n\nShare the GPUs of a Linux server.\n\nCommands:\n",
                program_name());
  for (const Command& command : kCommands) {
    text += formatted("  {:<8} {}\n", command.name, command.summary);
  }
  return print(
      text + formatted("\nExamples:\n"
                       "  {0} run --count 2 --wait -- python train.py --batch-size 8\n"
                       "  {0} run --ids 0,1 -- python train.py\n"
                       "  {0} submit --command \"cd proj && python train.py\" --gpus 2 --time 12\n"
                       "  {0} run --simulate 4 -- {0} ids\n"
                       "  {0} status\n\n"
                       "'{0} COMMAND --help' says more, and '{0} --version' names the "
                       "release.\n",
                       program_name()));
}

/// Where the command's name stands: after any options that every command takes.
size_t name_position(const Strings& arguments) {
  size_t at = 0;
  while (at < arguments.size()) {
    const std::string flag = arguments[at].substr(0, arguments[at].find('='));
    if (flag != "--socket" && flag != "--simulate" && flag != "--json") break;
    at += flag == "--json" || flag != arguments[at] ? 1 : 2;
  }
  return at;
}

int dispatch(Strings arguments) {
  const size_t at = name_position(arguments);
  if (at >= arguments.size()) {
    return report({Code::kUsage, formatted("no command given; try '{0} run -- COMMAND' or '{0} "
                                           "--help'",
                                           program_name())});
  }
  const std::string name = arguments[at];
  arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(at));
  if (name == "--version" || name == "version") {
    return print(formatted("gpu-lease {}\n", product_version()));
  }
  const bool help = name == "--help" || name == "-h" || name == "help";
  if (help && arguments.empty()) return print_help();

  const std::string wanted = help ? arguments.back() : name;
  Strings names;
  for (const Command& command : kCommands) {
    if (command.name == wanted) return command.run(help ? Strings{"--help"} : arguments);
    names.emplace_back(command.name);
  }
  const auto close = nearest(wanted, names);
  return report({Code::kUsage, formatted("unknown command {}; {}", quoted_value(wanted),
                                         close ? formatted("did you mean '{}'?", *close)
                                               : "use one of " + join(names, ", "))});
}

}  // namespace
}  // namespace gl::cli

int main(int argc, char** argv) {
  gl::os::reserve_standard_descriptors();
  return gl::cli::dispatch(gl::Strings(argv + (argc > 0 ? 1 : 0), argv + argc));
}
