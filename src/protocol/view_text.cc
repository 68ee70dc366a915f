#include "protocol/view_text.h"

#include <algorithm>
#include <set>

namespace gl::protocol {
namespace {

std::string state_cell(const JobView& job) {
  if (job.place) return "queued #" + std::to_string(*job.place);
  if (job.state == JobState::kQueued) return job.held ? "queued (held)" : "queued (waits)";
  if (job.phase > Phase::kSettling) return formatted("running ({})", name_of(*job.phase));
  return std::string(name_of(job.state));
}

std::string time_cell(const JobView& job, Duration now) {
  const auto elapsed = job.ended_at.value_or(now) - job.started_at.value_or(job.submitted_at);
  std::string text = format_duration(std::chrono::floor<std::chrono::seconds>(elapsed));
  if (job.time_limit && job.state == JobState::kRunning && !job.tasks)
    text += "/" + format_duration(*job.time_limit);
  return text;
}

std::string gpus_cell(const JobView& job) {
  if (job.count == 0 && job.gpus.empty()) return "none";
  std::string text = job.gpus.empty() ? "wants " + std::to_string(job.count) : comma_list(job.gpus);
  if (job.share_mib)
    text += formatted(" ({:.3g} GB)", static_cast<double>(*job.share_mib * kMiB) / 1e9);
  return text;
}

void add_command_cell(std::string& row, const JobView& job, bool brief) {
  if (job.preemptible) row += "(preemptible) ";
  const bool with_task = !brief || (job.filled_command.empty() && !job.task.params.empty());
  const bool with_sweep = with_task && job.sweep;
  const bool labelled =
      job.agent || !job.name.empty() || with_sweep || (with_task && !job.task.params.empty());
  if (labelled) {
    row += '[';
    if (job.agent)
      row.append(printable(*job.agent)).append(job.name.empty() && !with_sweep ? " " : ": ");
    if (!job.name.empty()) row.append(printable(job.name)).push_back(' ');
    if (with_sweep)
      row.append("sweep ")
          .append(std::to_string(*job.sweep))
          .append("#")
          .append(std::to_string(job.task.index.value_or(0)))
          .push_back(' ');
    for (size_t i = 0; with_task && i < job.task.params.size(); ++i)
      row.append(printable(job.task.params[i])).push_back(' ');
    row.back() = ']';
    row += ' ';
  }
  row += printable(job.shown_command());
}

}  // namespace

std::string time_until(Duration moment, Duration now) {
  const Duration left = std::chrono::ceil<std::chrono::seconds>(moment - now);
  if (left < std::chrono::minutes(1)) return format_duration(left);
  return format_duration(std::chrono::ceil<std::chrono::minutes>(left));
}

std::string processors_text(const JobView& job) {
  const JobHostView& host = job.host;
  Strings parts;
  if (host.cpus_used) parts.push_back(formatted("{:.1f} in use", *host.cpus_used));
  if (host.peak_cpus_used) parts.push_back(formatted("peak {:.1f}", *host.peak_cpus_used));
  if (host.cpus)
    parts.push_back(formatted("{} {}{}", *host.cpus, job.started_at ? "booked" : "wanted",
                              host.cores ? " (" + *host.cores + ")" : ""));
  return join(parts, ", ");
}

std::string host_memory_text(const JobView& job) {
  const JobHostView& host = job.host;
  Strings parts;
  if (host.ram_used_mib) parts.push_back(format_ram(*host.ram_used_mib * kMiB) + " in use");
  if (host.peak_ram_mib) parts.push_back("peak " + format_ram(*host.peak_ram_mib * kMiB));
  if (host.ram_mib)
    parts.push_back(format_ram(*host.ram_mib * kMiB) + (job.started_at ? " booked" : " wanted"));
  return join(parts, ", ");
}

std::string describe_processes(const Strings& names) {
  const std::set<std::string> distinct(names.begin(), names.end());
  return formatted("{} ({})", counted(names.size(), "process"),
                   shorten(join(Strings(distinct.begin(), distinct.end()), ", "), 60));
}

std::string start_cell(const Expectation& expected, Duration now) {
  if (!expected.start) return "";
  return time_until(*expected.start, now) +
         (expected.certainty == Certainty::kPromise ? " promised" : " estimated");
}

std::string status_row(const JobView& job, Duration now, bool brief) {
  std::string row;
  row.reserve(job.command.size() + 128);
  for (const std::string& cell :
       {std::to_string(job.id), printable(job.user), state_cell(job), gpus_cell(job),
        time_cell(job, now), start_cell(job.expected, now)}) {
    row.append(cell).push_back('\t');
  }
  add_command_cell(row, job, brief);
  if (!job.reason.empty()) row.append(1, '\t').append(printable(job.reason));
  return row;
}

std::array<std::string_view, kCellCount> cells_of(std::string_view row) {
  std::array<std::string_view, kCellCount> cells;
  for (std::string_view& cell : cells) {
    cell = row.substr(0, row.find('\t'));
    row.remove_prefix(std::min(cell.size() + 1, row.size()));
  }
  return cells;
}

}  // namespace gl::protocol
