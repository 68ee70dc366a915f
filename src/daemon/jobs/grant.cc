#include "daemon/jobs/grant.h"

#include <algorithm>

#include "launch/file_pattern.h"
#include "launch/placeholders.h"

namespace gl::daemon {

std::vector<protocol::DeviceFile> device_files(const Gpus& machine, const Config& config) {
  std::vector<protocol::DeviceFile> files;
  for (const Gpu& gpu : machine.gpus()) {
    if (!files.empty() && files.back().index == gpu.names.index) continue;  // Another slice.
    files.push_back({gpu.names.index, gpu.has_file ? gpu.names.path : "",
                     config.enforcement == Enforcement::kLock && !gpu.lockable.empty()});
  }
  return files;
}

protocol::Granted grant_for(const Job& job, const Gpus& machine, const Config& config) {
  auto files = device_files(machine, config);
  const bool locked =
      std::any_of(files.begin(), files.end(), [](const auto& file) { return file.locked; });
  if (job.attempt->fenced) {
    std::erase_if(files, [&](const protocol::DeviceFile& file) {
      return std::none_of(job.attempt->gpus.begin(), job.attempt->gpus.end(),
                          [&](const GpuNames& own) { return own.index == file.index; });
    });
  }
  const auto& gpus = machine.gpus();
  Bytes largest = 0;
  for (const Gpu& gpu : gpus) {
    if (job.has_gpu(gpu.names.uuid)) largest = std::max(largest, gpu.memory_total.value_or(0));
  }
  std::optional<int> share;
  if (job.spec->gpus.share)
    share = std::max<Weight>(weight_of(1, job.spec->gpus.memory, largest), 1);
  return {.job = job.id,
          .gpus = job.attempt->gpus,
          .port = job.attempt->port,
          .mark = job.attempt->mark,
          .fenced = job.attempt->fenced,
          .simulated = machine.simulated(),
          .indices_in_doubt = locked || std::any_of(gpus.begin(), gpus.end(),
                                                    [](const Gpu& gpu) {
                                                      return !gpu.fault.empty() || !gpu.mig.empty();
                                                    }),
          .files = std::move(files),
          .share_permille = share,
          .amd = !gpus.empty() && gpus.front().amd,
          .cpus = job.spec->host.cpus,
          .cores = job.attempt->cores};
}

std::optional<Duration> deadline_of(const Job& job, const JobTable& table, const Moment& now) {
  Duration due = kNever;
  for (const Job* one = &job; one != nullptr; one = table.find(one->parent))
    due = std::min(due, one->attempt->limit_due.value_or(kNever));
  return due < kNever ? std::optional(now.wall + due - now.steady) : std::nullopt;
}

protocol::Launch launch_for(const Job& job, protocol::Granted grant, const Context& context,
                            const Config& config) {
  return {.grant = std::move(grant),
          .script = job.spec->script,
          .submitter = {context.environment, context.umask},
          .sweep = job.sweep_id,
          .task = job.task,
          .attempt = job.attempt->number,
          .output_path = job.attempt->output_path,
          .log_cap = config.log_cap,
          .preempt_grace =
              job.spec->preemptible ? std::optional(config.policy.preempt_grace) : std::nullopt,
          .has_dependencies = job.spec->conditions.dependency_count() > 0,
          .errors_path = launch::batch_path(job.spec->script.batch.errors, job)};
}

protocol::Done done_event(const Job& job) {
  return {job.attempt->outcome.value_or(job.state()), job.attempt->reason};
}

std::optional<Duration> leftover_time(const Job& job, const Config& config) {
  if (!job.rules().is_launched || job.spec->leftovers == Leftovers::kKeep) return std::nullopt;
  return config.leftover_time;
}

Result<std::string> output_path_of(const Job& job) {
  if (job.spec->script.is_batch()) return launch::batch_path(job.spec->script.output, job);
  auto path = launch::fill_placeholders(
      job.spec->script.output, {job.id, job.attempt->port, job.attempt->gpus, false, job.task});
  if (!path || path->empty() || path->starts_with('/')) return path;
  return formatted("{}/{}", job.spec->script.directory, *path);
}

}  // namespace gl::daemon
