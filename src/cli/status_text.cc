#include "cli/status_text.h"

#include "cli/output.h"
#include "cli/table.h"

namespace gl::cli {
namespace {

using protocol::GpuView;
using protocol::JobView;

std::string memory_cell(const GpuView& gpu) {
  if (!gpu.memory_mib || !gpu.memory_used_mib) return "-";
  return formatted("{:.1f}/{:.1f} GiB", static_cast<double>(*gpu.memory_used_mib) / 1024,
                   static_cast<double>(*gpu.memory_mib) / 1024);
}

std::string holder_cell(const GpuView& gpu) {
  if (gpu.jobs.empty()) return gpu.reason;
  return formatted("{} {}{}{}", gpu.jobs.size() == 1 ? "job" : "jobs", comma_list(gpu.jobs),
                   gpu.reason.empty() ? "" : "; ", gpu.reason);
}

std::string gpu_table(const std::vector<GpuView>& gpus, const StatusLayout& layout) {
  Table table;
  table.add_row({"", "MODEL", "MEMORY", "UTIL", "STATE", "USED BY"});
  for (const GpuView& gpu : gpus) {
    table.add_row({formatted("GPU {}", gpu.names.index), gpu.model, memory_cell(gpu),
                   gpu.utilization ? formatted("{}%", *gpu.utilization) : "-",
                   std::string(name_of(gpu.state)), holder_cell(gpu)});
    if (!layout.detailed) continue;
    table.add_note(formatted("{}  {}  {}", gpu.names.uuid, gpu.names.pci, gpu.names.path));
    for (const protocol::ProcessView& process : gpu.processes) {
      table.add_note(
          formatted("pid {} ({}){}", process.pid, process.name.value_or("not visible"),
                    process.memory_mib ? ", " + format_size(*process.memory_mib * kMiB) : ""));
    }
  }
  return table.render(layout.detailed ? std::nullopt : layout.width);
}

std::string state_cell(const JobView& job) {
  if (job.place) return formatted("queued #{}", *job.place);
  if (job.phase == Phase::kCommand || job.phase == Phase::kSettling || !job.phase) {
    return std::string(name_of(job.state));
  }
  return formatted("running ({})", name_of(*job.phase));
}

std::string time_cell(const JobView& job, Duration now) {
  const auto elapsed = now - job.started_at.value_or(job.submitted_at);
  std::string text = format_duration(std::chrono::floor<std::chrono::seconds>(elapsed));
  if (job.time_limit && job.started_at) text += "/" + format_duration(*job.time_limit);
  return text;
}

std::string job_table(const std::vector<JobView>& jobs, const StatusLayout& layout) {
  Table table;
  table.add_row({"JOB", "USER", "STATE", "GPUS", "TIME", "COMMAND"});
  for (const JobView& job : jobs) {
    table.add_row({std::to_string(job.id), job.user, state_cell(job),
                   job.gpus.empty() ? formatted("wants {}", job.count) : comma_list(job.gpus),
                   time_cell(job, layout.now),
                   job.name.empty() ? job.command : formatted("[{}] {}", job.name, job.command)});
    if (!layout.detailed) continue;
    if (job.parent) table.add_note(formatted("inside job {}", *job.parent));
    if (!job.reason.empty()) table.add_note("reason: " + job.reason);
  }
  return table.render(layout.detailed ? std::nullopt : layout.width);
}

}  // namespace

std::string stale_notice(const protocol::Freshness& freshness) {
  return "GPU readings are stale, so no GPU is granted: " +
         printable(freshness.reason.value_or(""));
}

std::string status_text(const protocol::Overview& overview, const StatusLayout& layout) {
  std::string text;
  if (overview.simulated) text += "These GPUs are simulated.\n";
  if (overview.freshness.stale) text += stale_notice(overview.freshness) + "\n";
  if (layout.detailed) {
    text += overview.fence
                ? "The fence is on: a job can open its own GPUs alone.\n"
                : "There is no fence: jobs are trusted to keep to CUDA_VISIBLE_DEVICES.\n";
  }
  if (!overview.gpus.empty()) text += gpu_table(overview.gpus, layout) + "\n";
  if (!overview.jobs.empty()) return text + job_table(overview.jobs, layout);
  return text + formatted("No jobs. Start one with '{} run -- COMMAND'.\n", program_name());
}

}  // namespace gl::cli
