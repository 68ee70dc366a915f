#include "launch/placement.h"

#include <array>

#include "launch/batch_script.h"
#include "os/process.h"
#include "os/process_tree.h"

namespace gl::launch {
namespace {

struct NameVariable {
  const char* kind;
  const char* variable;
};

constexpr auto kNameVariables = std::to_array<NameVariable>({{"index", "GPU_LEASE_INDICES"},
                                                             {"uuid", "GPU_LEASE_UUIDS"},
                                                             {"minor", "GPU_LEASE_MINORS"},
                                                             {"pci", "GPU_LEASE_PCI"},
                                                             {"path", "GPU_LEASE_PATHS"}});

constexpr const char* kShareVariable = "GPU_LEASE_SHARE_PERMILLE";

template <typename Integer>
Integer number_in(const char* variable) {
  return os::environment_number<Integer>(variable).value_or(0);
}

}  // namespace

const Strings& gpu_name_kinds() {
  static const Strings kinds{"local", "index", "uuid", "minor", "pci", "path"};
  return kinds;
}

std::optional<Strings> gpu_names_as(std::string_view kind, const std::vector<GpuNames>& gpus) {
  const Strings& kinds = gpu_name_kinds();
  for (size_t which = 0; which < kinds.size(); ++which) {
    if (kinds[which] != kind) continue;
    Strings names;
    for (const GpuNames& gpu : gpus) {
      const auto number = [](int value) {
        return value == kUnknownNumber ? "" : std::to_string(value);
      };
      const std::array all{std::to_string(names.size()),
                           number(gpu.index),
                           gpu.uuid,
                           number(gpu.minor),
                           gpu.pci,
                           gpu.path};
      names.emplace_back(all.at(which).empty() ? kUnknownName : all.at(which));
    }
    return names;
  }
  return std::nullopt;
}

std::string host_job() {
  Strings signs;
  const bool is_ours = is_in_own_slurm_job();
  for (const char* name :
       {"SLURM_JOB_ID", "SLURM_STEP_GPUS", "SLURMD_NODENAME", "SGE_JOB_SPOOL_DIR",
        "_CONDOR_SCRATCH_DIR", "MESOS_SANDBOX", "PBS_JOBID", "LSB_JOBID"}) {
    if (is_ours && describes_slurm_job(name)) continue;
    if (const auto value = os::environment_value(name)) signs.push_back(*value);
  }
  return signs.empty() ? "" : fingerprint(join(signs, " "));
}

Strings placement_variables(const Placement& placement) {
  Strings variables{formatted("GPU_LEASE_JOB_ID={}", placement.job),
                    formatted("GPU_LEASE_COUNT={}", placement.gpus.size()),
                    formatted("GPU_LEASE_PORT={}", placement.port),
                    formatted("GPU_LEASE_SIMULATED={}", placement.simulated ? 1 : 0),
                    formatted("{}={}", kHostJobVariable, host_job())};
  if (const auto share = placement.share_permille) {
    variables.push_back(formatted("{}={}", kShareVariable, *share));
  } else if (os::environment_value(kShareVariable)) {
    variables.emplace_back(kShareVariable);
  }
  for (const auto& [kind, variable] : kNameVariables) {
    const Strings names = gpu_names_as(kind, placement.gpus).value_or(Strings{});
    variables.push_back(formatted("{}={}", variable, join(names, ",")));
  }
  return variables;
}

Result<std::optional<Placement>> own_placement() {
  if (!os::environment_value("GPU_LEASE_JOB_ID")) return std::optional<Placement>();
  Placement placement{.job = number_in<JobId>("GPU_LEASE_JOB_ID"),
                      .port = number_in<int>("GPU_LEASE_PORT"),
                      .simulated = number_in<int>("GPU_LEASE_SIMULATED") == 1};
  const auto count = number_in<size_t>("GPU_LEASE_COUNT");
  const bool is_counted = count > 0 || os::environment_value("GPU_LEASE_COUNT") == "0";
  if (const auto mark = os::mark_of(::getpid()); mark && os::could_be_mark(*mark))
    placement.mark = *mark;
  if (const auto share = number_in<uint16_t>(kShareVariable); share > 0)
    placement.share_permille = share;
  std::vector<Strings> lists;
  for (const auto& [kind, variable] : kNameVariables) {
    lists.push_back(split(os::environment_value(variable).value_or(""), ","));
    if (!is_counted || lists.back().size() != count) {
      return fail(
          Code::kUsage,
          "{} and GPU_LEASE_COUNT disagree; leave the GPU_LEASE_ variables as the job got them",
          variable);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    for (Strings& list : lists) {
      if (list[i] == kUnknownName) list[i].clear();
    }
    const auto index = lists[0][i].empty() ? kUnknownNumber : to_integer<int>(lists[0][i]);
    const auto minor = lists[2][i].empty() ? kUnknownNumber : to_integer<int>(lists[2][i]);
    if (!index || !minor) {
      return fail(Code::kUsage,
                  "GPU_LEASE_INDICES and GPU_LEASE_MINORS must list numbers; leave them as the job "
                  "got them");
    }
    placement.gpus.push_back({*index, lists[1][i], *minor, lists[3][i], lists[4][i]});
  }
  return std::optional(std::move(placement));
}

}  // namespace gl::launch
