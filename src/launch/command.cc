#include "launch/command.h"

#include <algorithm>

#include "launch/framework_variables.h"
#include "launch/job_environment.h"
#include "launch/placeholders.h"
#include "launch/shell_line.h"
#include "launch/visibility.h"
#include "os/host_use.h"
#include "os/process.h"

namespace gl::launch {
namespace {

Result<> fill_each(const Strings& texts, const Placement& placement, Strings& filled,
                   Strings* shell_variables = nullptr) {
  for (const std::string& text : texts) {
    auto one = fill_placeholders(text, placement, shell_variables);
    if (!one) return pass_on(one);
    filled.push_back(std::move(*one));
  }
  return {};
}

/// A job that has booked no processors stays within those that its caller may use.
Cores cores_for(const protocol::Granted& grant) {
  Cores cores = parse_cores(grant.cores);
  if (grant.cpus > 0 || cores.empty()) return cores;
  const Cores own = os::affinity_of(0);
  std::erase_if(cores, [&](int core) { return !std::binary_search(own.begin(), own.end(), core); });
  return cores;
}

Result<std::string> mask_for(const protocol::Granted& grant) {
  auto mask = cuda_mask(grant.gpus, reachable_indices(grant.files));
  if (!mask) {
    if (auto any = check_any_reachable(grant.files); !any) return pass_on(any);
  }
  // Numbers are the default because some frameworks cannot read UUIDs. An MPS server renumbers.
  const bool numbers_unsafe = (grant.indices_in_doubt && !grant.fenced) ||
                              os::environment_value("CUDA_MPS_PIPE_DIRECTORY") ||
                              (!grant.gpus.empty() && grant.gpus.front().uuid.starts_with("MIG-"));
  if (!mask || !numbers_unsafe || grant.amd) return mask;
  return join(grant.gpus, ",", [](const GpuNames& gpu) { return gpu.uuid; });
}

}  // namespace

Result<> check_template(const CommandTemplate& command, size_t gpu_count) {
  for (const std::string& variable : command.variables) {
    const size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return fail(Code::kUsage, "--env {} is not an assignment; write NAME=VALUE",
                  quoted_value(variable));
    }
  }
  // The daemon calls this too, and its environment is not the job's.
  if (auto known = value_in(command.variables, kRocmChoice) ? check_rocm_choice(command.variables)
                                                            : Result<>();
      !known)
    return known;
  for (const Strings* texts : {&command.arguments, &command.variables}) {
    for (const std::string& text : *texts) {
      if (auto checked = check_placeholders(text, gpu_count, command.task); !checked)
        return checked;
    }
  }
  return {};
}

bool assigns_cuda_mask(const CommandTemplate& command) {
  return std::any_of(command.arguments.begin(), command.arguments.end(), [](std::string_view text) {
    constexpr std::string_view kAssignment = "CUDA_VISIBLE_DEVICES=";
    // "$CUDA_VISIBLE_DEVICES=" and the likes of APPTAINERENV_CUDA_VISIBLE_DEVICES are not it.
    for (size_t at = text.find(kAssignment); at != std::string_view::npos;
         at = text.find(kAssignment, at + 1)) {
      if (at == 0 || (text[at - 1] != '_' && text[at - 1] != '$')) return true;
    }
    return false;
  });
}

Result<Command> fill_command(const CommandTemplate& command, const Placement& placement) {
  Command prepared;
  auto filled = fill_each(command.arguments, placement, prepared.arguments,
                          command.shell ? &prepared.variables : nullptr);
  if (filled && command.shell) prepared.arguments = bash_arguments(prepared.arguments.front());
  if (filled) filled = fill_each(command.variables, placement, prepared.variables);
  if (!filled) return pass_on(filled);
  return prepared;
}

Result<Command> prepare_command(const CommandTemplate& command, const protocol::Granted& grant) {
  const Placement placement{grant.job,    grant.port, grant.gpus, grant.simulated,
                            command.task, false,      grant.mark, grant.share_permille};
  const auto known = grant.amd ? check_rocm_choice(command.variables) : Result<>();
  const auto mask = known ? mask_for(grant) : pass_on(known);
  auto prepared = mask ? fill_command(command, placement) : pass_on(mask);
  if (!prepared) return prepared;
  prepared->mark = grant.mark;
  prepared->cores = cores_for(grant);
  // Ours come last, so that they win.
  Strings& variables = prepared->variables;
  for (const Strings& more :
       {share_variables(grant.share_permille, variables, prepared->arguments),
        port_variables(grant.port, variables), bash_variables(variables),
        thread_variables(grant.cpus, grant.gpus.size(), variables), placement_variables(placement),
        mask_variables(*mask, grant.amd, variables)})
    variables.insert(variables.end(), more.begin(), more.end());
  variables.push_back(deadline_variable(grant.deadline));
  return prepared;
}

}  // namespace gl::launch
