#include "lookalike/task_variables.h"

#include <algorithm>
#include <numeric>

#include "launch/framework_variables.h"
#include "launch/placement.h"
#include "lookalike/step.h"
#include "lookalike/values.h"
#include "os/process.h"

namespace gl::lookalike {
namespace {

/// The first of the job's GPUs that are the task's, and how many.
std::pair<int, int> gpus_of_task(const Given& given, const Shape& shape, int rank, int of_step) {
  if (given.has("gpu-bind") || of_step == 0) return {0, of_step};
  if (shape.gpus_per_task > 0) return {rank * shape.gpus_per_task, shape.gpus_per_task};
  if (shape.tasks_per_gpu > 0) return {rank / shape.tasks_per_gpu, 1};
  return {0, of_step};
}

/// Cuts the job's mask, and what `gpu-lease ids` reads, down to some of its GPUs.
Result<Strings> narrowed(launch::Placement& placement, int first, int count) {
  const bool amd = placement.gpus.front().is_amd();
  const char* name = "CUDA_VISIBLE_DEVICES";
  if (amd)
    name = os::environment_value("ROCR_VISIBLE_DEVICES") ? "ROCR_VISIBLE_DEVICES"
                                                         : "HIP_VISIBLE_DEVICES";
  const Strings mask = split(os::environment_value(name).value_or(""), ",");
  if (mask.size() != placement.gpus.size())
    return fail(
        Code::kUsage,
        "the job has changed {}, so its GPUs cannot be divided among tasks; leave it as it was",
        name);
  placement.gpus = {placement.gpus.begin() + first, placement.gpus.begin() + first + count};
  Strings variables = launch::placement_variables(placement);
  for (std::string& variable : launch::mask_variables(
           join(Strings(mask.begin() + first, mask.begin() + first + count), ","), amd))
    variables.push_back(std::move(variable));
  return variables;
}

}  // namespace

Result<Strings> task_variables(const Given& given, const Shape& shape, int step, int rank) {
  const auto own = launch::own_placement();
  if (!own) return pass_on(own);
  launch::Placement placement = own->value_or(launch::Placement());
  const int of_job = static_cast<int>(placement.gpus.size());
  const int of_step = shape.gpus.value_or(of_job);
  const auto [first, count] = gpus_of_task(given, shape, rank, of_step);
  if (first + count > of_job)
    return fail(Code::kUsage, "the step needs {}, and its job has {}; ask for fewer",
                counted(of_step, "GPU"), of_job);
  auto variables = count < of_job ? narrowed(placement, first, count) : Strings();
  if (!variables) return variables;
  const auto set = [&](std::string_view names, const auto& value) {
    for (const std::string& name : split(names, " "))
      variables->push_back(formatted("SLURM_{}={}", name, value));
  };
  std::vector<int> ranks(shape.tasks);
  std::iota(ranks.begin(), ranks.end(), 0);
  set("PROCID LOCALID", rank);
  set("GTIDS", comma_list(ranks));
  set("NTASKS NPROCS STEP_NUM_TASKS STEP_TASKS_PER_NODE TASKS_PER_NODE", shape.tasks);
  set("STEP_ID STEPID", step);
  set("STEP_NODELIST", node_name());
  set("STEP_NUM_NODES", 1);
  set("LAUNCH_NODE_IPADDR SRUN_COMM_HOST", "127.0.0.1");
  if (shape.cpus_per_task > 0) set("CPUS_PER_TASK", shape.cpus_per_task);
  if (const auto on_node = given.value("ntasks-per-node")) set("NTASKS_PER_NODE", *on_node);
  if (count > 0) {
    set("GPUS_ON_NODE", of_step);
    set("STEP_GPUS", join(launch::gpu_names_as("index", placement.gpus).value_or(Strings()), ","));
  } else {
    variables->insert(variables->end(), {"SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS"});
  }
  // The number that the job was given is for all of its tasks together.
  const auto threads = os::environment_value("GPU_LEASE_THREADS");
  if (threads && threads == os::environment_value("OMP_NUM_THREADS") && shape.tasks > 1) {
    const int cpus = os::environment_number<int>("GPU_LEASE_CPUS").value_or(1);
    for (const char* name : {"OMP_NUM_THREADS", "GPU_LEASE_THREADS"})
      variables->push_back(formatted("{}={}", name, std::max(cpus / shape.tasks, 1)));
  }
  variables->emplace_back(kPlacedVariable);
  return variables;
}

}  // namespace gl::lookalike
