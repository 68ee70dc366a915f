#include "launch/command.h"

#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "launch/job_environment.h"
#include "launch/placeholders.h"
#include "launch/shell_line.h"
#include "launch/visibility.h"
#include "os/files.h"
#include "os/host_use.h"
#include "os/process.h"
#include "os/process_tree.h"
#include "os/spawn.h"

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

constexpr const char* kRocmChoice = "GPU_LEASE_ROCM_MASK";

std::string rocm_choice(const Strings& own) {
  return value_in(own, kRocmChoice).value_or(os::environment_value(kRocmChoice).value_or(""));
}

/// The command's words, and the text of the first few scripts that they name.
std::string text_of_command(const Strings& arguments) {
  constexpr off_t kLongestScript = 1 << 20;
  constexpr int kMostScripts = 8;
  std::string text = join(arguments, " ");
  int scripts = 0;
  for (const std::string& word : split(text, " \t\n;&|()'\"")) {
    if (!word.ends_with(".py") && !word.ends_with(".sh")) continue;
    if (++scripts > kMostScripts) break;
    struct stat file {};
    if (::stat(word.c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_size <= kLongestScript)
      text += os::read_file(word).value_or("");
  }
  return text;
}

// JAX refuses to start with both names set. Only the old one is known to every release.
constexpr const char* kOldJaxFraction = "XLA_PYTHON_CLIENT_MEM_FRACTION";
constexpr const char* kNewJaxFraction = "XLA_CLIENT_MEM_FRACTION";

/// The name that cannot clash with what the command sets itself; nothing if either could.
std::optional<std::string> jax_fraction_name(const Strings& arguments) {
  const std::string text = text_of_command(arguments);
  if (text.find(kNewJaxFraction) == std::string::npos) return kOldJaxFraction;
  if (text.find(kOldJaxFraction) == std::string::npos) return kNewJaxFraction;
  return std::nullopt;
}

/// JAX and TensorFlow would otherwise take most of a GPU as they start. What the user has set
/// stays, and what an enclosing job's share set goes.
Strings share_variables(std::optional<int> permille, const Strings& own, const Strings& arguments) {
  constexpr const char* kSetByUs = "GPU_LEASE_SHARE_VARIABLES";
  const auto is_in_own = [&](const std::string& name) { return value_in(own, name).has_value(); };
  Strings variables;
  for (const std::string& earlier : split(os::environment_value(kSetByUs).value_or(""), " ")) {
    const std::string name = earlier.substr(0, earlier.find('='));
    if (!is_in_own(name) &&
        formatted("{}={}", name, os::environment_value(name.c_str()).value_or("")) == earlier)
      variables.push_back(name);
  }
  const auto is_users = [&, inherited = variables](const std::string& name) {
    return is_in_own(name) || (std::getenv(name.c_str()) != nullptr &&
                               std::count(inherited.begin(), inherited.end(), name) == 0);
  };
  if (!permille) return variables;
  Strings ours;
  if (!is_users(kOldJaxFraction) && !is_users(kNewJaxFraction)) {
    if (const auto name = jax_fraction_name(arguments))
      ours.push_back(formatted("{}={}.{:03}", *name, *permille / 1000, *permille % 1000));
  }
  if (!is_users("XLA_PYTHON_CLIENT_PREALLOCATE"))
    ours.emplace_back("XLA_PYTHON_CLIENT_PREALLOCATE=false");
  if (!is_users("TF_FORCE_GPU_ALLOW_GROWTH")) ours.emplace_back("TF_FORCE_GPU_ALLOW_GROWTH=true");
  variables.insert(variables.end(), ours.begin(), ours.end());
  variables.push_back(formatted("{}={}", kSetByUs, join(ours, " ")));
  return variables;
}

/// A job that has booked none stays within any that its caller was given.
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

Result<> check_rocm_choice(const Strings& own) {
  const std::string choice = rocm_choice(own);
  if (choice.empty() || choice == "both" || choice == "rocr" || choice == "hip") return {};
  return fail(Code::kUsage, "{}={} is not a choice of ROCm's masks; use both, rocr or hip",
              kRocmChoice, quoted_value(choice));
}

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

std::string deadline_variable(std::optional<Duration> deadline) {
  if (!deadline) return "GPU_LEASE_DEADLINE";
  return formatted("GPU_LEASE_DEADLINE={}",
                   std::chrono::floor<std::chrono::seconds>(*deadline).count());
}

Strings mask_variables(const std::string& mask, bool amd, const Strings& own) {
  if (!amd) return {"CUDA_VISIBLE_DEVICES=" + mask, "CUDA_DEVICE_ORDER=PCI_BUS_ID"};
  // Some frameworks refuse to start with both of ROCm's masks, and others with the first alone.
  const std::string choice = rocm_choice(own);
  if (choice == "hip")
    return {"HIP_VISIBLE_DEVICES=" + mask, "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL"};
  if (choice == "rocr")
    return {"ROCR_VISIBLE_DEVICES=" + mask, "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL"};
  // ROCm's masks stack: HIP's counts among the GPUs that the first leaves.
  const std::vector<GpuNames> gpus(split(mask, ",").size());
  return {"ROCR_VISIBLE_DEVICES=" + mask,
          "HIP_VISIBLE_DEVICES=" + join(gpu_names_as("local", gpus).value_or(Strings()), ","),
          "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};
}

Strings port_variables(int port, const Strings& own) {
  Strings variables;
  for (const char* name : {"MASTER_PORT", "PET_MASTER_PORT"}) {
    // A value that is an enclosing job's port was set by us, and is in use there.
    const auto inherited = os::environment_value(name);
    if (!value_in(own, name) &&
        (!inherited || inherited == os::environment_value("GPU_LEASE_PORT")))
      variables.push_back(formatted("{}={}", name, port));
  }
  return variables;
}

Strings thread_variables(int cpus, size_t gpus, const Strings& own) {
  constexpr const char* kThreads = "OMP_NUM_THREADS";
  constexpr const char* kSetByUs = "GPU_LEASE_THREADS";
  if (cpus == 0) return {};
  Strings variables{formatted("GPU_LEASE_CPUS={}", cpus)};
  const auto inherited = os::environment_value(kThreads);
  if (value_in(own, kThreads) || (inherited && inherited != os::environment_value(kSetByUs)))
    return variables;
  // torchrun hands the same number to each rank, and there is a rank for each GPU.
  const size_t threads = std::max<size_t>(cpus / std::max<size_t>(gpus, 1), 1);
  for (const char* name : {kThreads, kSetByUs})
    variables.push_back(formatted("{}={}", name, threads));
  return variables;
}

std::pair<int, std::string> become_command(const Command& command) {
  return explain_exec_failure(command.arguments.front(), ExecImage(command).execute());
}

ExecImage::ExecImage(const Command& command)
    : arguments(os::exec_array(command.arguments)),
      mark(command.mark),
      own_session(command.own_session) {
  arguments.insert(arguments.begin(), const_cast<char*>("/bin/sh"));
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  for (const std::string& variable : command.variables) {
    const std::string name = variable.substr(0, variable.find('=')) + "=";
    std::erase_if(environment, [&](const char* entry) {
      return std::strncmp(entry, name.c_str(), name.size()) == 0;
    });
    if (variable.starts_with(name)) environment.push_back(const_cast<char*>(variable.c_str()));
  }
  std::string_view path = "/usr/local/bin:/usr/bin:/bin";
  for (const char* entry : environment) {
    if (std::strncmp(entry, "PATH=", 5) == 0) path = entry + 5;
  }
  environment.push_back(nullptr);

  const std::string& program = command.arguments.front();
  if (program.empty() || program.find('/') != std::string::npos) {
    candidates.push_back(program);
    return;
  }
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find(':', start), path.size());
    candidates.push_back(
        formatted("{}/{}", end > start ? path.substr(start, end - start) : ".", program));
    start = end + 1;
  }
}

int ExecImage::execute() {
  // If the limit cannot be set, the tree is still followed from parent to child.
  if (mark != 0) os::set_own_mark(mark);
  if (own_session && ::setsid() >= 0 && ::isatty(STDIN_FILENO) != 0)
    ::ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  int error = ENOENT;
  for (std::string& file : candidates) {
    ::execve(file.c_str(), &arguments[1], environment.data());
    const int failure = errno;
    if (failure == ENOEXEC) {
      arguments[1] = file.data();
      ::execve(arguments[0], arguments.data(), environment.data());
      return failure;
    }
    // A folder of PATH that is closed to the caller also gives EACCES.
    const bool absent = failure == ENOENT || failure == ENOTDIR ||
                        (failure == EACCES && candidates.size() > 1 && !os::exists(file));
    if (!absent) error = failure;
  }
  return error;
}

std::pair<int, std::string> explain_exec_failure(const std::string& program, int error) {
  const std::string name = quoted_value(program);
  const bool is_path = program.find('/') != std::string::npos;
  if (error != ENOENT) {
    return {kExitNotExecutable, formatted("cannot execute {}: {}; check that it is a program with "
                                          "execute permission",
                                          name, os::error_text(error))};
  }
  if (is_path && os::exists(program)) {
    return {kExitNotFound,
            formatted("the interpreter of {} was not found; check its first line", name)};
  }
  const bool is_script = program.find(' ') != std::string::npos;
  return {kExitNotFound, formatted("command {} was not found; {}", name,
                                   is_script ? "a shell line needs a shell: -- bash -c '...'"
                                             : "check its spelling and PATH")};
}

}  // namespace gl::launch
