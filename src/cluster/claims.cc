#include "cluster/claims.h"

#include <algorithm>

#include "os/files.h"
#include "os/spawn.h"

namespace gl::cluster {
namespace {

Strings entries_of(const std::string& value) {
  Strings entries;
  for (const std::string& entry : split(value, ", \t\r\n\"")) {
    const std::string folded = lower(entry);
    // As in CUDA, such a value ends the list.
    if (folded == "nodevfiles" || folded == "none" || folded == "void" || entry == "-1" ||
        entry == "10000")
      break;
    // HTCondor's CUDA0 and OCL0, and the gpu0 of Grid Engine's resource maps.
    const size_t digits = folded.find_first_of("0123456789");
    const std::string prefix = folded.substr(0, digits);
    const bool numbered = digits != std::string::npos &&
                          (prefix == "cuda" || prefix == "ocl" || prefix == "gpu") &&
                          to_integer<int>(folded.substr(digits));
    entries.push_back(numbered ? folded.substr(digits) : entry);
  }
  return entries;
}

/// The device of a CDI name, VENDOR/CLASS=DEVICE, if it is one of NVIDIA's GPUs.
std::optional<std::string> cdi_gpu(const std::string& name) {
  const std::string kind = "." + name.substr(0, name.find('='));
  if (!kind.ends_with(".nvidia.com/gpu") && !kind.ends_with(".nvidia.com/igpu")) return {};
  return name.substr(kind.size());
}

/// Kubernetes's device plugin can list the devices as mounts in a folder, in place of the variable.
Strings names_in_folder(const std::string& folder) {
  Strings names = os::list_folder(folder);
  for (const std::string& vendor : os::list_folder(folder + "/cdi")) {
    for (const std::string& device : os::list_folder(formatted("{}/cdi/{}/gpu", folder, vendor)))
      names.push_back(formatted("{}/gpu={}", vendor, device));
  }
  std::erase_if(names, [](const std::string& name) { return name == "cdi" || name == "imex"; });
  std::sort(names.begin(), names.end());
  return names;
}

bool looks_like_gpu(const std::string& name) {
  return name.starts_with("GPU-") || name.starts_with("MIG-") ||
         (!name.empty() && name.find_first_not_of("0123456789:") == std::string::npos);
}

/// The entries of NVIDIA_VISIBLE_DEVICES; nothing if it leaves the choice to the device files.
std::optional<Strings> runtime_entries(const std::string& value) {
  const bool is_folder = value.starts_with('/');
  const Strings names = is_folder ? names_in_folder(value) : split(value, ", \t\r\n\"");
  if (std::count(names.begin(), names.end(), "void") > 0) return Strings();
  Strings entries;
  for (const std::string& name : names) {
    const bool is_cdi = name.find('=') != std::string::npos;
    auto device = is_cdi ? cdi_gpu(name) : name;
    if (!device) continue;
    if (lower(*device) == "all") return std::nullopt;
    // The toolkit's other style of names has gpu0 and mig0:1.
    if (device->starts_with("mig") && looks_like_gpu(device->substr(3))) device->erase(0, 3);
    const Strings own = entries_of(*device);
    if (own.empty()) return entries;
    // An admin can give a CDI device any name.
    if ((is_cdi || is_folder) && !looks_like_gpu(own.front())) return std::nullopt;
    // A time-sliced GPU is listed once for each of its replicas.
    if (std::count(entries.begin(), entries.end(), own.front()) == 0)
      entries.push_back(own.front());
  }
  if (entries.empty() && (is_folder || !names.empty())) return std::nullopt;
  return entries;
}

}  // namespace

std::vector<Variables> possible_readings(Variables variables) {
  const auto list = [&](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? Strings() : entries_of(found->second);
  };
  const bool masked = variables.contains("CUDA_VISIBLE_DEVICES") ||
                      variables.contains("ROCR_VISIBLE_DEVICES") ||
                      variables.contains("GPU_DEVICE_ORDINAL");
  // From a job or step with no GPU, Slurm removes the masks and the count but not the lists.
  if (variables.contains("SLURM_TASK_PID") && !masked &&
      !variables.contains("SLURM_GPUS_ON_NODE")) {
    variables.erase("SLURM_STEP_GPUS");
    variables.erase("SLURM_JOB_GPUS");
  }
  const Strings step = list("SLURM_STEP_GPUS");
  const Strings job = list("SLURM_JOB_GPUS");
  if (step.empty() || job.empty() || step == job) return {variables};

  // On a job's other nodes, SLURM_JOB_GPUS is still that of the first.
  const Strings nodes = list("SLURM_JOB_NUM_NODES");
  const bool outside_job = (nodes.empty() || nodes.front() == "1") &&
                           !std::all_of(step.begin(), step.end(), [&](const std::string& one) {
                             return std::count(job.begin(), job.end(), one) > 0;
                           });
  // A mask that begins with 0 may have been renumbered by a fence, and then tells nothing.
  const bool like_job = masked
                            ? list("CUDA_VISIBLE_DEVICES") == job && job.front() != "0"
                            : step.size() != job.size() &&
                                  list("SLURM_GPUS_ON_NODE") == Strings{std::to_string(job.size())};
  std::vector readings(2, variables);
  readings[outside_job || like_job ? 0 : 1].erase("SLURM_STEP_GPUS");
  return readings;
}

Variables parse_variables(const Strings& assignments) {
  Variables variables;
  for (const std::string& one : assignments) {
    const size_t equals = one.find('=');
    if (equals != std::string::npos)
      variables.try_emplace(one.substr(0, equals), one.substr(equals + 1));
  }
  return variables;
}

Variables own_variables() { return parse_variables(os::own_environment()); }

std::vector<Claim> read_claims(const Variables& variables, bool amd) {
  std::vector<Claim> claims;
  const auto add = [&](const std::string& name, bool is_mask) {
    const auto found = variables.find(name);
    if (found != variables.end())
      claims.push_back({name, found->second, is_mask, entries_of(found->second)});
    return found != variables.end();
  };
  const bool masked =
      (amd && (add("ROCR_VISIBLE_DEVICES", true) || add("HIP_VISIBLE_DEVICES", true))) ||
      add("CUDA_VISIBLE_DEVICES", true);
  if (!masked && !amd) add("ROCR_VISIBLE_DEVICES", true);
  // Under HTCondor this repeats the assignment, and under Slurm the mask.
  if (!amd || !masked) add("GPU_DEVICE_ORDINAL", find_scheduler_job(variables).name != "htcondor");
  if (!add("SLURM_STEP_GPUS", false)) add("SLURM_JOB_GPUS", false);
  for (const auto& [name, value] : variables) {
    const std::string folded = lower(name);
    if (folded == "_condor_assignedgpus" ||
        (name.starts_with("SGE_HGR_") && !name.starts_with("SGE_HGR_TASK_") &&
         folded.find("gpu") != std::string::npos && folded.find("mem") == std::string::npos))
      add(name, false);
  }
  if (const auto runtime = variables.find("NVIDIA_VISIBLE_DEVICES"); runtime != variables.end()) {
    if (auto entries = runtime_entries(runtime->second))
      claims.push_back({runtime->first, runtime->second, false, std::move(*entries)});
  }
  return claims;
}

SchedulerJob find_scheduler_job(const Variables& variables) {
  struct Sign {
    const char* scheduler;
    const char* variable;
    const char* id;
  };
  for (const Sign& sign :
       std::initializer_list<Sign>{{"slurm", "SLURM_JOB_ID", "SLURM_JOB_ID"},
                                   {"slurm", "SLURM_JOB_GPUS", ""},
                                   {"slurm", "SLURM_STEP_GPUS", ""},
                                   {"htcondor", "_CONDOR_AssignedGPUs", ""},
                                   {"htcondor", "_CONDOR_SCRATCH_DIR", ""},
                                   {"gridengine", "SGE_JOB_SPOOL_DIR", "JOB_ID"},
                                   {"gridengine", "SGE_HGR_", "JOB_ID"},
                                   {"mesos", "MESOS_SANDBOX", ""},
                                   {"kubernetes", "KUBERNETES_SERVICE_HOST", ""}}) {
    const auto found = variables.lower_bound(sign.variable);
    if (found == variables.end() || !found->first.starts_with(sign.variable)) continue;
    const auto id = variables.find(sign.id);
    return {sign.scheduler, id == variables.end() ? std::nullopt : to_integer<JobId>(id->second)};
  }
  return {};
}

}  // namespace gl::cluster
