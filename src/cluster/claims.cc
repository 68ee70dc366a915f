#include "cluster/claims.h"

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

}  // namespace

Variables own_variables() {
  Variables variables;
  for (const std::string& one : os::own_environment()) {
    const size_t equals = one.find('=');
    if (equals != std::string::npos)
      variables.try_emplace(one.substr(0, equals), one.substr(equals + 1));
  }
  return variables;
}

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
  if (!amd || !masked) add("GPU_DEVICE_ORDINAL", find_host(variables).name != "htcondor");
  if (!add("SLURM_STEP_GPUS", false)) add("SLURM_JOB_GPUS", false);
  for (const auto& [name, value] : variables) {
    const std::string folded = lower(name);
    if (folded == "_condor_assignedgpus" ||
        (name.starts_with("SGE_HGR_") && !name.starts_with("SGE_HGR_TASK_") &&
         folded.find("gpu") != std::string::npos && folded.find("mem") == std::string::npos))
      add(name, false);
  }
  // CUDA's images preset "all", and Kubernetes may put a folder there.
  const auto runtime = variables.find("NVIDIA_VISIBLE_DEVICES");
  if (runtime != variables.end() && runtime->second != "all" && !runtime->second.starts_with('/'))
    add(runtime->first, false);
  return claims;
}

Host find_host(const Variables& variables) {
  struct Sign {
    const char* host;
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
    return {sign.host, id == variables.end() ? std::nullopt : to_integer<JobId>(id->second)};
  }
  return {};
}

}  // namespace gl::cluster
