// The kernel itself is python/gpu_lease_kernel, which is installed beside this program.

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "cli/commands/request_flags.h"
#include "client/endpoint.h"
#include "launch/exec.h"
#include "os/capture.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"
#include "term/command_set.h"
#include "term/output.h"

namespace gl::cli {
namespace {

Result<Endpoint> kernels_endpoint(const EndpointOptions& options) {
  auto endpoint = find_endpoint(options);
  if (!endpoint || endpoint->back_end.empty()) return endpoint;
  return fail(
      Code::kUsage,
      "a kernel can lease only this machine's GPUs, and the back end is Slurm; start Jupyter "
      "inside a job, with 'gpu-lease run --wait -- jupyter lab'");
}

/// Its links are not followed, as a virtual environment's Python is a link to another.
Result<std::string> current_python(const OptionalText& named) {
  if (named && named->find('/') != std::string::npos) return os::absolute_path(*named);
  std::string path;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto folder = os::environment_value(variable)) path += *folder + "/bin:";
  }
  for (const std::string& folder : split(path + os::environment_value("PATH").value_or(""), ":")) {
    for (const std::string& name : named ? Strings{*named} : Strings{"python3", "python"}) {
      if (const auto program = os::find_program(name, folder)) return os::absolute_path(*program);
    }
  }
  return fail(Code::kUsage, "{} is not on PATH; activate an environment, or give --python",
              named ? quoted_value(*named) : "Python");
}

struct KernelOptions {
  JobOptions job{Scope::kRun};
  EndpointOptions endpoint;
  OptionalText python;
  OptionalText name;
  OptionalText display_name;
  bool sys_prefix = false;

  std::vector<Option> list() {
    std::vector<Option> options = job.before({});
    std::erase_if(options, [](const Option& option) {
      const auto kept = {"--count", "--ids",  "--memory", "--share", "--model",
                         "--mig",   "--time", "--cpus",   "--ram"};
      return std::none_of(kept.begin(), kept.end(), [&](const char* flag) {
        return split(option.names, ",").front() == flag;
      });
    });
    options.insert(options.end(),
                   {{"--python", "PROGRAM", "This Python, in place of the current one", &python},
                    {"--name", "NAME", "The kernel's name, for scripts", &name},
                    {"--display-name", "TEXT", "Its name in the list of kernels", &display_name},
                    {"--sys-prefix", "", "Put it in that Python's environment, and not your home",
                     &sys_prefix}});
    return endpoint.after(options);
  }
};

Result<Strings> installer_command(const KernelOptions& options) {
  auto job = options.job.read();
  const auto endpoint = job ? kernels_endpoint(options.endpoint) : pass_on(job);
  const auto python = endpoint ? current_python(options.python) : pass_on(endpoint);
  const auto kernel = python ? os::find_companion("gpu_lease_kernel") : python;
  if (!kernel) return pass_on(kernel);
  const GpuRequest& gpus = job->spec.gpus;
  if (gpus.share && gpus.memory == 0)
    return fail(Code::kUsage,
                "--share books --memory, so it needs that too; write it like --memory 20");
  job->spec.agent.clear();
  Strings words{*python, *kernel, "install", formatted("--count={}", gpus.count),
                "--flags=" + as_flags(*job)};
  if (options.name) words.push_back("--name=" + *options.name);
  if (options.display_name) words.push_back("--display-name=" + *options.display_name);
  if (options.sys_prefix) words.emplace_back("--sys-prefix");
  // Jupyter may be started with none of this shell's variables.
  if (endpoint->simulate) {
    words.push_back("--env=GPU_LEASE_SIMULATE=" + *endpoint->simulate);
  } else if (named_socket(options.endpoint.socket)) {
    words.push_back("--env=GPU_LEASE_SOCKET=" + os::absolute_path(endpoint->socket));
  }
  return words;
}

int install_kernel(const Strings& arguments) {
  KernelOptions options;
  const Syntax syntax{
      .command = "jupyter install",
      .synopsis = "[OPTIONS]",
      .about =
          "Add a kernel for the current Python environment to Jupyter and VS Code. It starts at\n"
          "once, leases its GPUs at the first cell, and gives them back when it is shut down or\n"
          "restarted. A notebook can ask for others in its first cell: %gpu_lease --count 2",
      .examples =
          "jupyter install\njupyter install --count 2 --time 8\njupyter install --share --memory "
          "20",
      .options = options.list()};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto command = installer_command(options);
  if (!command) return report(command.error());
  const auto [status, message] = launch::become_command({*command});
  say(message);
  return status;
}

/// For the kernel, which has to join its job by a request of its own.
int print_socket(const Strings& /*arguments*/) {
  const auto endpoint = kernels_endpoint({});
  return endpoint ? print(endpoint->socket) : report(endpoint.error());
}

constexpr auto kJupyterCommands = std::to_array<Command>({
    {"install", "Add a kernel for the current Python environment", install_kernel},
    {"socket", "", print_socket},
});

}  // namespace

int jupyter_command(const Strings& arguments) {
  return CommandSet{" jupyter", "Use leased GPUs in notebooks.", kJupyterCommands,
                    "jupyter install --count 2 --memory 40"}
      .dispatch(arguments);
}

}  // namespace gl::cli
