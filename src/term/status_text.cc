#include "term/status_text.h"

#include <algorithm>

#include "os/clock.h"
#include "os/process.h"
#include "os/terminal.h"
#include "term/output.h"
#include "term/table.h"
#include "term/times.h"

namespace gl::cli {
namespace {

using protocol::GpuView;
using protocol::JobView;

std::string_view colour_of(std::string_view state, const StatusLayout& layout) {
  if (!layout.colour) return "";
  if (state == "free" || state == "succeeded" || state.starts_with("running")) return "32";
  if (state == "leased") return "36";
  if (state == "outside" || state == "drained" || state == "cancelled" ||
      state.starts_with("queued"))
    return "33";
  return "31";
}

std::string memory_cell(const GpuView& gpu) {
  if (!gpu.memory_mib || !gpu.memory_used_mib) return "-";
  return formatted("{:.1f}/{:.1f} GiB", static_cast<double>(*gpu.memory_used_mib) / 1024,
                   static_cast<double>(*gpu.memory_mib) / 1024);
}

std::string holder_cell(const GpuView& gpu) {
  if (gpu.jobs.empty()) return gpu.reason;
  std::string text =
      formatted("{} {}", gpu.jobs.size() == 1 ? "job" : "jobs", comma_list(gpu.jobs));
  if (gpu.idle)
    text += ", idle " + format_duration(std::chrono::floor<std::chrono::seconds>(*gpu.idle));
  return gpu.reason.empty() ? text : text + "; " + gpu.reason;
}

std::string gpu_table(const std::vector<GpuView>& gpus, const StatusLayout& layout) {
  Table table;
  table.add_row({"", "MODEL", "MEMORY", "UTIL", "STATE", "USED BY"});
  for (const GpuView& gpu : gpus) {
    table.add_row({formatted("GPU {}{}", gpu.node ? *gpu.node + ":" : "", gpu.names.index),
                   gpu.model, memory_cell(gpu),
                   gpu.utilization ? formatted("{}%", *gpu.utilization) : "-",
                   std::string(name_of(gpu.state)), holder_cell(gpu)});
    table.colour(4, colour_of(name_of(gpu.state), layout));
    if (!layout.detailed || gpu.node) continue;
    table.add_note(formatted("{}  {}  {}", gpu.names.uuid, gpu.names.pci, gpu.names.path));
    for (const protocol::ProcessView& process : gpu.processes) {
      table.add_note(formatted(
          "pid {} ({}){}{}", process.pid, process.name.value_or("not visible"),
          process.memory_mib ? ", " + format_size(*process.memory_mib * kMiB) : "",
          process.outside_since ? ", outside use since " + local_time(*process.outside_since)
          : process.job         ? formatted(", job {}", *process.job)
                                : ""));
    }
  }
  return table.render(layout.width);
}

void add_host_note(const JobView& job, Table& table) {
  Strings parts;
  if (const std::string text = processors_text(job); !text.empty())
    parts.push_back("processors: " + text);
  if (const std::string text = host_memory_text(job); !text.empty())
    parts.push_back("host memory: " + text);
  if (!parts.empty()) table.add_note(join(parts, "; "));
}

/// A terminal gets the head of a long queue, so that the GPUs stay on the screen.
std::string job_table(const protocol::Overview& overview, const StatusLayout& layout) {
  Strings computed;
  for (const JobView& job : overview.jobs)
    computed.push_back(protocol::status_row(job, os::wall_time()));
  const Strings& jobs = overview.table ? *overview.table : computed;
  const size_t rows = jobs.size();
  if (rows == 0)
    return formatted("No jobs. Start one with '{0} run -- COMMAND' or '{0} submit -- COMMAND'.\n",
                     program_name());
  const size_t queued =
      std::partition_point(
          jobs.begin(), jobs.end(),
          [](const std::string& row) {
            return protocol::cells_of(row)[protocol::kStateCell].starts_with("queued");
          }) -
      jobs.begin();
  const size_t other_lines = overview.gpus.size() + (rows - queued) + 7;
  size_t room = layout.width ? std::max(layout.height, other_lines + 5) - other_lines : SIZE_MAX;
  Table table;
  const auto add_row = [&](std::array<std::string_view, protocol::kCellCount> cells) {
    if (queued == 0) cells[protocol::kStartCell] = cells[protocol::kCommandCell];
    table.add_row(
        std::span(cells).first(queued == 0 ? protocol::kCommandCell : protocol::kReasonCell));
  };
  add_row({"JOB", "USER", "STATE", "GPUS", "TIME", "STARTS IN", "COMMAND"});
  for (size_t i = 0; i < rows; ++i) {
    if (room == 0 && i < queued) {
      table.add_note(formatted("and {} more queued; '{} status | less' lists all", queued - i,
                               program_name()));
      if ((i = queued) == rows) break;
    }
    const auto cells = protocol::cells_of(jobs[i]);
    add_row(cells);
    table.colour(protocol::kStateCell, colour_of(cells[protocol::kStateCell], layout));
    if (i < overview.jobs.size() && overview.jobs[i].parent)
      table.add_note(formatted("inside job {}", *overview.jobs[i].parent));
    if (i < overview.jobs.size() && layout.detailed) add_host_note(overview.jobs[i], table);
    const std::string_view reason = cells[protocol::kReasonCell];
    if (!reason.empty())
      table.add_note(shorten(formatted("reason: {}", reason),
                             layout.width ? std::max<size_t>(*layout.width, 8) - 4 : SIZE_MAX));
    room -= std::min<size_t>(room, reason.empty() ? 1 : 2);
  }
  return table.render(layout.width);
}

}  // namespace

StatusLayout StatusLayout::detect(bool detailed) {
  const auto width = os::terminal_width(STDOUT_FILENO);
  return {.width = detailed ? std::nullopt : width,
          .height = os::terminal_height(STDOUT_FILENO),
          .colour = width && !os::environment_value("NO_COLOR") &&
                    os::environment_value("TERM") != "dumb",
          .detailed = detailed};
}

std::string history_text(const std::vector<JobView>& jobs, const StatusLayout& layout) {
  if (jobs.empty()) return "No job that has ended matches.\n";
  Table table;
  table.add_row({"JOB", "USER", "STATE", "EXIT", "GPUS", "ENDED", "TIME", "COMMAND"});
  for (const JobView& job : jobs) {
    const std::string row = protocol::status_row(job, {});
    const auto cells = protocol::cells_of(row);
    table.add_row({std::to_string(job.id), job.user, cells[protocol::kStateCell],
                   job.exit_code ? std::to_string(*job.exit_code) : "-",
                   job.gpus.empty() ? "-" : cells[protocol::kGpusCell],
                   local_time(job.ended_at.value_or(Duration()), "%b %d %R"),
                   job.started_at ? cells[protocol::kTimeCell] : "-",
                   cells[protocol::kCommandCell]});
    table.colour(2, colour_of(cells[protocol::kStateCell], layout));
  }
  return (jobs.front().simulated ? "These jobs had simulated GPUs.\n" : "") +
         table.render(layout.width);
}

std::string stale_notice(const protocol::Freshness& freshness) {
  return formatted("GPU readings are stale{}: {}", freshness.slow ? "" : ", so no GPU is granted",
                   printable(freshness.reason.value_or("")));
}

std::string status_text(const protocol::Overview& overview, const StatusLayout& layout) {
  std::string text;
  if (overview.simulated) text += "These GPUs are simulated.\n";
  if (overview.freshness.stale) text += stale_notice(overview.freshness) + "\n";
  if (overview.freshness.slow && !overview.freshness.stale)
    text += "The driver is slow, so some of these figures are a few seconds old.\n";
  if (overview.last_error)
    text += formatted("Starts are paused: {}\n", printable(*overview.last_error));
  if (layout.detailed && (overview.gpus.empty() || !overview.gpus.front().node)) {
    text += overview.fence
                ? "The fence is on: a job can open its own GPUs alone.\n"
                : "There is no fence: jobs are trusted to keep to CUDA_VISIBLE_DEVICES.\n";
    if (overview.lock) text += "The lock is on: a GPU can be opened by its holders alone.\n";
  }
  if (const auto& host = overview.host; host && layout.detailed) {
    text += formatted("Booked: {} of {}, and {} of {} of host memory.\n", host->cpus_booked,
                      counted(host->cpus, "processor"), format_ram(host->ram_booked_mib * kMiB),
                      format_ram(host->ram_mib * kMiB));
  }
  if (!overview.gpus.empty()) text += gpu_table(overview.gpus, layout) + "\n";
  return text + job_table(overview, layout);
}

}  // namespace gl::cli
