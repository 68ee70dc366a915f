#include "cluster/foreign_command.h"

#include "launch/framework_variables.h"
#include "os/process.h"
#include "os/socket.h"

namespace gl::cluster {
namespace {

/// Tasks, nodes and pods each find a port of their own, and so would not meet on it.
bool may_have_peers(const GivenGpus& given) {
  const auto several = [](const char* name) { return os::environment_number<int>(name) > 1; };
  return given.own.source == "kubernetes" || several("SLURM_NTASKS") ||
         several("SLURM_JOB_NUM_NODES") || several("NHOSTS");
}

}  // namespace

Result<GivenGpus> find_own_gpus() {
  const Variables variables = own_variables();
  const auto ours = launch::own_placement();
  if (!ours) return pass_on(ours);
  const auto& placement = *ours;
  // It tells which job, of whatever scheduler, our variables were set in.
  const auto set_in = variables.find(launch::kHostJobVariable);
  if (!placement || (set_in != variables.end() && set_in->second != launch::host_job()))
    return find_given_gpus(variables, take_inventory());
  GivenGpus given{{.source = "gpu-lease",
                   .how = "the GPU_LEASE_ variables",
                   .job = placement->job,
                   .simulated = placement->simulated}};
  for (const GpuNames& gpu : placement->gpus)
    given.own.gpus.push_back({static_cast<int>(given.own.gpus.size()), gpu});
  return given;
}

launch::Placement placement_of(const GivenGpus& given) {
  if (const auto ours = launch::own_placement(); given.own.source == "gpu-lease" && ours) {
    launch::Placement placement = ours->value_or(launch::Placement());
    placement.may_lack_names = true;
    return placement;
  }
  launch::Placement placement{
      .job = given.own.job.value_or(0), .simulated = given.own.simulated, .may_lack_names = true};
  for (const protocol::OwnGpu& gpu : given.own.gpus) placement.gpus.push_back(gpu.names);
  // Jobs that start together begin their search at different ports.
  const JobId start = given.own.job.value_or(::getpid());
  for (int tries = 0;
       tries < launch::kPortCount && (tries == 0 || !os::is_tcp_port_free(placement.port)); ++tries)
    placement.port = launch::kFirstPort + static_cast<int>((start + tries) % launch::kPortCount);
  return placement;
}

Result<launch::Command> prepare_foreign_command(const launch::CommandTemplate& command,
                                                const GivenGpus& given,
                                                const launch::Placement& placement) {
  const auto known = given.amd ? launch::check_rocm_choice(command.variables) : Result<>();
  auto prepared = known ? launch::fill_command(command, placement) : pass_on(known);
  if (!prepared) return prepared;
  for (const Strings& more :
       {placement.gpus.empty() ? Strings() : launch::placement_variables(placement),
        placement.gpus.empty() || may_have_peers(given)
            ? Strings()
            : launch::port_variables(placement.port, prepared->variables),
        given.missing_mask
            ? launch::mask_variables(*given.missing_mask, given.amd, prepared->variables)
            : Strings()})
    prepared->variables.insert(prepared->variables.end(), more.begin(), more.end());
  return prepared;
}

}  // namespace gl::cluster
