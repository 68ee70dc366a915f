#include "term/status_text.h"

#include <algorithm>

#include "os/clock.h"
#include "os/process.h"
#include "os/terminal.h"
#include "protocol/task_text.h"
#include "protocol/view_text.h"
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

using Cells = std::array<std::string_view, protocol::kCellCount>;

void add_job_row(Cells cells, bool with_start, const StatusLayout& layout, Table& table) {
  if (!with_start) cells[protocol::kStartCell] = cells[protocol::kCommandCell];
  table.add_row(
      std::span(cells).first(with_start ? protocol::kReasonCell : protocol::kCommandCell));
  if (cells[protocol::kIdCell] != "JOB")
    table.colour(protocol::kStateCell, colour_of(cells[protocol::kStateCell], layout));
}

constexpr Cells kJobHeadings{"JOB", "USER", "STATE", "GPUS", "TIME", "STARTS IN", "COMMAND"};

void add_cut_note(const std::string& text, const StatusLayout& layout, Table& table) {
  table.add_note(shorten(text, std::max<size_t>(layout.width.value_or(SIZE_MAX), 8) - 4));
}

std::string full_table(const protocol::Overview& overview, const StatusLayout& layout) {
  Strings computed;
  for (const JobView& job : overview.jobs)
    computed.push_back(protocol::status_row(job, os::wall_time()));
  const Strings& rows = overview.table ? *overview.table : computed;
  const bool has_queued =
      protocol::cells_of(rows.front())[protocol::kStateCell].starts_with("queued");
  Table table;
  add_job_row(kJobHeadings, has_queued, layout, table);
  for (size_t i = 0; i < rows.size(); ++i) {
    const Cells cells = protocol::cells_of(rows[i]);
    add_job_row(cells, has_queued, layout, table);
    if (i < overview.jobs.size() && overview.jobs[i].parent)
      table.add_note(formatted("inside job {}", *overview.jobs[i].parent));
    if (i < overview.jobs.size() && layout.detailed) add_host_note(overview.jobs[i], table);
    if (const std::string_view reason = cells[protocol::kReasonCell]; !reason.empty())
      table.add_note(formatted("reason: {}", reason));
  }
  return table.render();
}

/// The commands of a sweep's tasks begin alike, and a name or a label stands before them.
bool differs_at_end(const JobView& job) {
  return job.sweep && job.name.empty() && (!job.filled_command.empty() || job.task.params.empty());
}

std::string progress_note(const JobView& sweep) {
  constexpr int kBarWidth = 10;
  const int ended = sweep.progress.ended.value_or(0);
  const int tasks = std::max(sweep.tasks.value_or(1), 1);
  return formatted("[{:-<{}}] {}: {}", std::string(ended * kBarWidth / tasks, '#'), kBarWidth,
                   "sweep of " + std::to_string(tasks), protocol::progress_text(sweep));
}

/// The caller's jobs first, and of anyone's the running first. Queued ones are left out as far as
/// is needed for the GPUs to stay on the screen.
std::string screen_table(const protocol::Overview& overview, const StatusLayout& layout) {
  std::vector<JobView> jobs = overview.jobs;
  const auto is_queued = [](const JobView& job) { return job.state == JobState::kQueued; };
  std::stable_sort(
      jobs.begin(), jobs.end(), [&, me = ::geteuid()](const JobView& a, const JobView& b) {
        return std::pair(a.uid != me, is_queued(a)) < std::pair(b.uid != me, is_queued(b));
      });
  size_t other_lines = overview.gpus.size() + 7;
  for (const JobView& job : jobs) other_lines += is_queued(job) ? 0 : job.tasks ? 2 : 1;
  size_t room = std::max(layout.height, other_lines + 5) - other_lines;
  size_t unlisted = overview.unlisted.value_or(0);
  const bool with_start = std::any_of(
      jobs.begin(), jobs.end(), [](const JobView& job) { return job.expected.start.has_value(); });
  Table table;
  add_job_row(kJobHeadings, with_start, layout, table);
  std::string last_reason;
  for (const JobView& job : jobs) {
    if (is_queued(job) && room == 0) {
      ++unlisted;
      continue;
    }
    const std::string row = protocol::status_row(job, os::wall_time(), true);
    Cells cells = protocol::cells_of(row);
    const std::string ranges = format_cores(job.gpus);
    if (job.gpus.size() > 2 && !job.share_mib) cells[protocol::kGpusCell] = ranges;
    add_job_row(cells, with_start, layout, table);
    if (differs_at_end(job)) table.keep_end();
    if (job.tasks) add_cut_note(progress_note(job), layout, table);
    const bool has_news =
        std::exchange(last_reason, job.reason) != job.reason && !job.reason.empty();
    if (has_news)
      add_cut_note(formatted("reason: {}", cells[protocol::kReasonCell]), layout, table);
    if (is_queued(job))
      room -= std::min<size_t>(room, 1 + (job.tasks ? 1 : 0) + (has_news ? 1 : 0));
  }
  if (unlisted > 0)
    table.add_note(
        formatted("and {} more queued; '{} status | less' lists all", unlisted, program_name()));
  return table.render(layout.width);
}

std::string job_table(const protocol::Overview& overview, const StatusLayout& layout) {
  if (overview.table ? !overview.table->empty() : !overview.jobs.empty())
    return layout.width ? screen_table(overview, layout) : full_table(overview, layout);
  if (layout.is_narrowed) return "No queued or running job matches.\n";
  return fitted(formatted(
      "No jobs. Start one with '{0} run -- COMMAND' or '{0} submit -- COMMAND'.", program_name()));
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

std::string failures_text(const std::vector<JobView>& jobs, const StatusLayout& layout) {
  if (jobs.empty()) return "";
  Table table;
  for (const JobView& job : jobs) {
    table.add_row({formatted("  {} {}", job.tasks ? "sweep" : "job", job.id),
                   local_time(job.ended_at.value_or(Duration()), "%R"),
                   job.tasks ? protocol::progress_text(job) : std::string(name_of(job.state)),
                   job.name.empty() ? job.shown_command() : job.name});
  }
  return formatted("\nYours that failed in the last day ('{} show ID' says why):\n{}",
                   program_name(), table.render(layout.width));
}

std::string history_text(const std::vector<JobView>& jobs, const StatusLayout& layout) {
  if (jobs.empty()) return "No job that has ended matches.\n";
  Table table;
  table.add_row({"JOB", "USER", "STATE", "EXIT", "GPUS", "ENDED", "TIME", "COMMAND"});
  for (const JobView& job : jobs) {
    const std::string row = protocol::status_row(job, {}, layout.width.has_value());
    const auto cells = protocol::cells_of(row);
    const bool has_reason = job.state != JobState::kSucceeded && !job.reason.empty() &&
                            job.reason != plain_exit_reason(job.exit_code.value_or(0));
    // In a pipe, a job stays one line with the same columns.
    const std::string reason = has_reason && !layout.width ? "  # " + job.reason : "";
    table.add_row({std::to_string(job.id), job.user, cells[protocol::kStateCell],
                   job.exit_code ? std::to_string(*job.exit_code) : "-",
                   job.gpus.empty() ? "-" : cells[protocol::kGpusCell],
                   local_time(job.ended_at.value_or(Duration()), "%b %d %R"),
                   job.started_at ? cells[protocol::kTimeCell] : "-",
                   formatted("{}{}", cells[protocol::kCommandCell], reason)});
    table.colour(2, colour_of(cells[protocol::kStateCell], layout));
    if (differs_at_end(job)) table.keep_end();
    if (has_reason && layout.width) add_cut_note(printable(job.reason), layout, table);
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
