#include "daemon/report/job_view.h"

#include "launch/file_pattern.h"
#include "protocol/task_text.h"

namespace gl::daemon {
namespace {

void add_files(const Job& job, const JobFiles& files, protocol::JobView& view) {
  const Script& script = job.spec->script;
  view.directory = script.directory;
  view.snapshot = script.snapshot;
  if (job.is_sweep()) return;
  if (script.is_batch()) {
    view.stdout_path = launch::batch_path(script.output, job);
    view.stderr_path = script.batch.errors.empty() ? view.stdout_path
                                                   : launch::batch_path(script.batch.errors, job);
    return;
  }
  const bool has_own_file = !job.attempt->output_path.empty();
  view.stdout_path = has_own_file ? job.attempt->output_path : files.log_path(job.id, "stdout");
  view.stderr_path =
      has_own_file || script.interactive ? view.stdout_path : files.log_path(job.id, "stderr");
  if (script.interactive) view.terminal = files.terminal_path(job.id);
}

protocol::JobHostView host_view(const Job& job) {
  const auto in_processors = [](std::optional<int> thousandths) {
    return thousandths ? std::optional(*thousandths / 1000.0) : std::nullopt;
  };
  const HostUsage& usage = job.attempt->host_usage;
  protocol::JobHostView view{.peak_cpus_used = in_processors(usage.peak_cpu),
                             .cpu_time = usage.cpu_time,
                             .peak_ram_mib = in_mib(usage.peak_ram)};
  if (job.spec->host.cpus > 0) view.cpus = job.spec->host.cpus;
  if (job.spec->host.ram > 0) view.ram_mib = (job.spec->host.ram + kMiB / 2) / kMiB;
  if (!job.attempt->cores.empty()) view.cores = job.attempt->cores;
  if (job.has_lease() && !job.is<Releasing>()) {
    view.cpus_used = in_processors(usage.cpu);
    view.ram_used_mib = in_mib(usage.ram);
  }
  return view;
}

std::string own_reason(const Job& job) {
  if (job.is<Summing>())
    return formatted("{} of {} have ended", job.sweep->ended, counted(job.sweep->tasks, "task"));
  if (job.is<Lingering>()) return "the command has ended, and leftover processes keep the lease";
  if (job.is<Stopping>() && job.attempt->preempted)
    return job.attempt->reason + "; it has its grace period, and is then queued again";
  if (job.is<Releasing>()) return "the driver has not yet let go of its processes";
  return job.attempt->reason;
}

}  // namespace

std::optional<uint64_t> in_mib(std::optional<Bytes> size) {
  if (!size) return std::nullopt;
  return *size / kMiB;
}

protocol::JobView outline_of(const Job& job, std::string user, bool simulated) {
  const Attempt& attempt = *job.attempt;
  protocol::JobView view{.id = job.id,
                         .user = std::move(user),
                         .uid = job.uid,
                         .state = job.state(),
                         .name = job.spec->name,
                         .command = job.spec->command,
                         .count = job.spec->gpus.count,
                         .gpu_names = attempt.gpus,
                         .fenced = attempt.fenced,
                         .simulated = simulated,
                         .exit_code = attempt.exit_code,
                         .time_limit = job.terms.time_limit,
                         .submitted_at = job.submitted_at,
                         .started_at = attempt.started_at,
                         .ended_at = job.ended_at(),
                         .kind = job.kind,
                         .held = job.terms.held && !job.has_ended(),
                         .preemptible = job.spec->preemptible,
                         .attempt = attempt.number,
                         .task = job.task};
  if (!job.is_sweep()) {
    view.name = protocol::with_task_filled(view.name, job.id, job.task);
    view.filled_command = protocol::filled_command(*job.spec, job.id, job.task);
  }
  if (job.sweep_id != 0) view.sweep = job.sweep_id;
  for (const GpuNames& gpu : attempt.gpus) view.gpus.push_back(gpu.index);
  if (job.has_lease()) view.phase = job.phase();
  if (!job.spec->agent.empty()) view.agent = job.spec->agent;
  if (job.spec->gpus.share) view.share_mib = (job.spec->gpus.memory + kMiB - 1) / kMiB;
  return view;
}

void add_details(const Job& job, const JobFiles& files, protocol::JobView& view) {
  const Usage& usage = job.attempt->usage;
  if (job.parent != 0) view.parent = job.parent;
  if (job.attempt->port != 0) view.port = job.attempt->port;
  view.priority = job.terms.priority;
  view.host = host_view(job);
  view.slurm_labels = job.spec->slurm_labels;
  view.peak_memory_mib = in_mib(usage.peak_memory);
  if (usage.samples > 0) view.mean_utilization = usage.utilization_sum / usage.samples;
  if (job.rules().is_submitted) add_files(job, files, view);
  view.reason = own_reason(job);
  if (job.is_sweep()) {
    view.tasks = job.sweep->tasks;
    view.first_task = job.id + 1;
    view.progress = {job.sweep->ended, job.sweep->succeeded, 0};
  }
}

}  // namespace gl::daemon
