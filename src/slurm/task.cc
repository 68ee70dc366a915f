#include <fcntl.h>

#include <filesystem>

#include "cluster/foreign_command.h"
#include "launch/framework_variables.h"
#include "launch/job_environment.h"
#include "launch/placeholders.h"
#include "model/sweep_plan.h"
#include "os/capture.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "slurm/job_options.h"
#include "slurm/start.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

std::string variable(const char* name) { return os::environment_value(name).value_or(""); }

/// For torchrun, which reads its flags from PET_ variables, and for scripts that ask for
/// themselves.
Result<Strings> rendezvous(const GpuRequest& request) {
  const auto nodes = ask({"scontrol", "show", "hostnames", variable("SLURM_JOB_NODELIST")});
  const auto rows =
      nodes ? ask_rows({"sinfo", "--Node", "--nodes=" + nodes->substr(0, nodes->find('\n'))},
                       {"NodeAddr"})
            : pass_on(nodes);
  if (!rows) return pass_on(rows);
  Strings variables;
  for (const char* prefix : {"", "PET_"}) {
    variables.insert(
        variables.end(),
        {formatted("{}MASTER_ADDR={}", prefix,
                   rows->empty() ? nodes->substr(0, nodes->find('\n')) : rows->front().front()),
         formatted("{}NNODES={}", prefix, request.nodes),
         formatted("{}NODE_RANK={}", prefix, variable("SLURM_NODEID")),
         formatted("{}NPROC_PER_NODE={}", prefix, std::max(request.count, 1))});
  }
  return variables;
}

Result<> redirect(const std::string& output, const launch::Placement& placement, bool shared) {
  const auto path = launch::fill_placeholders(output, placement);
  if (!path) return pass_on(path);
  std::error_code told_by_open;
  std::filesystem::create_directories(std::filesystem::path(*path).parent_path(), told_by_open);
  const os::Fd file =
      os::open_file(*path, O_WRONLY | O_CREAT | O_APPEND | (shared ? 0 : O_TRUNC), 0666);
  if (!file) return os::cannot("open --output", *path);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(file.get(), fd);
  return {};
}

Result<launch::Command> prepare(const Spec& job, const Terms& terms) {
  // Other schedulers' variables have come along from where the job was submitted.
  cluster::Variables variables = cluster::own_variables();
  std::erase_if(variables, [](const auto& one) {
    return one.first == "NVIDIA_VISIBLE_DEVICES" || one.first.starts_with("_CONDOR_") ||
           one.first.starts_with("SGE_HGR_");
  });
  const auto given =
      job.gpus.count > 0
          ? cluster::find_given_gpus(variables, cluster::take_inventory())
          : cluster::GivenGpus{
                .own = {.source = "slurm", .job = os::environment_number<JobId>("SLURM_JOB_ID")},
                .missing_mask = ""};
  if (!given) return pass_on(given);
  launch::Placement placement = cluster::placement_of(*given);
  launch::CommandTemplate command{job.script.arguments, launch::stale_login_variables(),
                                  job.script.shell};
  // Only a background job has a directory of its own.
  if (!job.script.directory.empty()) placement.task.emplace();
  if (!os::environment_value("PYTHONUNBUFFERED"))
    command.variables.emplace_back("PYTHONUNBUFFERED=1");
  if (!job.plan.empty()) {
    const auto tasks = expand_sweep(job.plan);
    const auto position = os::environment_number<size_t>("SLURM_ARRAY_TASK_ID");
    if (!tasks || !position || *position >= tasks->size())
      return fail(Code::kInternal, "SLURM_ARRAY_TASK_ID names no task of the sweep");
    placement.task = (*tasks)[*position];
    if (!job.plan.commands.empty()) command.arguments = {job.plan.commands[*position]};
    command.variables.push_back(
        formatted("GPU_LEASE_TASK_INDEX={}", (*tasks)[*position].index.value_or(0)));
    command.variables.push_back("GPU_LEASE_SWEEP_ID=" + variable("SLURM_ARRAY_JOB_ID"));
  }
  if (job.gpus.nodes > 1) {
    placement.port = launch::kFirstPort +
                     static_cast<int>(placement.job % launch::kPortCount);  // All nodes must agree.
    const auto meeting = rendezvous(job.gpus);
    if (!meeting) return pass_on(meeting);
    command.variables.insert(command.variables.end(), meeting->begin(), meeting->end());
  }
  for (std::string& port : launch::port_variables(placement.port, job.script.variables))
    command.variables.push_back(std::move(port));
  for (const std::string& own : job.script.variables) {
    if (!own.starts_with("CUDA_VISIBLE_DEVICES=")) command.variables.push_back(own);
  }
  if (auto opened = job.script.output.empty()
                        ? Result<>()
                        : redirect(job.script.output, placement, job.gpus.nodes > 1);
      !opened)
    return pass_on(opened);
  auto prepared = cluster::prepare_foreign_command(command, *given, placement);
  if (!prepared) return prepared;
  for (const Strings& more :
       {launch::bash_variables(prepared->variables),
        launch::thread_variables(cpus_per_node(job), job.gpus.count, prepared->variables),
        job.gpus.count == 0 ? launch::placement_variables(placement) : Strings()})
    prepared->variables.insert(prepared->variables.end(), more.begin(), more.end());
  if (!given->amd) prepared->variables.emplace_back("CUDA_DEVICE_ORDER=PCI_BUS_ID");
  std::optional<Duration> deadline;
  if (terms.time_limit) deadline = os::wall_time() + *terms.time_limit;
  if (const auto end = os::environment_number<int64_t>("SLURM_JOB_END_TIME"))
    deadline = std::min<Duration>(deadline.value_or(kNever), std::chrono::seconds(*end));
  prepared->variables.push_back(launch::deadline_variable(deadline));
  if (terms.time_limit && *terms.time_limit % std::chrono::minutes(1) != Duration::zero()) {
    prepared->arguments.insert(
        prepared->arguments.begin(),
        {os::find_program("timeout", "/usr/bin:/bin").value_or("timeout"), "--foreground",
         "--kill-after=10", formatted("{}e-3", terms.time_limit->count())});
  }
  return prepared;
}

}  // namespace

std::pair<int, std::string> become_task(const protocol::ForeignRun& plan) {
  const auto command = prepare(plan.job.spec, plan.job.terms);
  if (!command) return {kExitOwnFailure, command.error().message};
  return launch::become_command(*command);
}

}  // namespace gl::slurm
