#include "daemon/grant.h"

#include <algorithm>

#include "launch/placeholders.h"

namespace gl::daemon {

std::vector<protocol::DeviceFile> device_files(const Monitor& monitor, const Config& config) {
  std::vector<protocol::DeviceFile> files;
  for (const Gpu& gpu : monitor.gpus()) {
    if (!files.empty() && files.back().index == gpu.names.index) continue;  // Another slice.
    files.push_back({gpu.names.index, gpu.has_file ? gpu.names.path : "",
                     config.enforcement == Enforcement::kLock && !gpu.lockable.empty()});
  }
  return files;
}

protocol::Granted grant_for(const Job& job, const Monitor& monitor, const Config& config) {
  auto files = device_files(monitor, config);
  const bool locked =
      std::any_of(files.begin(), files.end(), [](const auto& file) { return file.locked; });
  if (job.fenced) {
    std::erase_if(files, [&](const protocol::DeviceFile& file) {
      return std::none_of(job.gpus.begin(), job.gpus.end(),
                          [&](const GpuNames& own) { return own.index == file.index; });
    });
  }
  const auto& gpus = monitor.gpus();
  Bytes largest = 0;
  for (const Gpu& gpu : gpus) {
    if (job.has_gpu(gpu)) largest = std::max(largest, gpu.memory_total.value_or(0));
  }
  std::optional<int> share;
  if (job.spec->gpus.share)
    share = std::max<Weight>(weight_of(1, job.spec->gpus.memory, largest), 1);
  return {.job = job.id,
          .gpus = job.gpus,
          .port = job.port,
          .mark = job.mark,
          .fenced = job.fenced,
          .simulated = monitor.simulated(),
          .indices_in_doubt = locked || std::any_of(gpus.begin(), gpus.end(),
                                                    [](const Gpu& gpu) {
                                                      return !gpu.fault.empty() || !gpu.mig.empty();
                                                    }),
          .files = std::move(files),
          .share_permille = share,
          .amd = !gpus.empty() && gpus.front().amd};
}

protocol::Launch launch_for(const Job& job, const Context& context, const Monitor& monitor,
                            const Config& config) {
  return {.grant = grant_for(job, monitor, config),
          .script = job.spec->script,
          .submitter = {context.environment, context.umask},
          .sweep = job.sweep,
          .task = job.task,
          .attempt = job.attempt,
          .output_path = job.output_path,
          .log_cap = config.log_cap};
}

Result<std::string> output_path_of(const Job& job) {
  auto path = launch::fill_placeholders(job.spec->script.output,
                                        {job.id, job.port, job.gpus, false, job.task});
  if (!path || path->empty() || path->starts_with('/')) return path;
  return formatted("{}/{}", job.spec->script.directory, *path);
}

}  // namespace gl::daemon
