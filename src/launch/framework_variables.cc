#include "launch/framework_variables.h"

#include <sys/stat.h>

#include <algorithm>

#include "launch/job_environment.h"
#include "launch/placement.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::launch {
namespace {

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

}  // namespace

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

Result<> check_rocm_choice(const Strings& own) {
  const std::string choice = rocm_choice(own);
  if (choice.empty() || choice == "both" || choice == "rocr" || choice == "hip") return {};
  return fail(Code::kUsage, "{}={} is not a choice of ROCm's masks; use both, rocr or hip",
              kRocmChoice, quoted_value(choice));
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

}  // namespace gl::launch
