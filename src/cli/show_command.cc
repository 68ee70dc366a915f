#include <array>
#include <ctime>

#include "cli/commands.h"
#include "cli/daemon_link.h"
#include "cli/output.h"
#include "cli/table.h"
#include "os/clock.h"

namespace gl::cli {
namespace {

std::string local_time(Duration since_epoch) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(since_epoch).count();
  std::tm parts{};
  std::array<char, 64> text{};
  ::localtime_r(&seconds, &parts);
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T %Z", &parts)};
}

std::string job_text(const protocol::JobView& job) {
  Table table;
  const auto row = [&table](const char* label, const std::string& value) {
    if (!value.empty()) table.add_row({label, value});
  };
  row("Job", std::to_string(job.id));
  row("Name", job.name);
  row("User", job.user);
  row("Command", job.command);
  std::string state(name_of(job.state));
  if (job.place) state += formatted(", #{} in line", *job.place);
  if (job.phase && job.phase != Phase::kCommand) state += formatted(" ({})", name_of(*job.phase));
  row("State", state);
  row("Reason", job.reason);
  if (job.exit_code) row("Exit code", std::to_string(*job.exit_code));
  if (job.parent) row("Inside job", std::to_string(*job.parent));

  row("GPUs", formatted("{}{}{}", job.cards.empty() ? "wants " : "", job.count,
                        job.simulated ? ", simulated" : ""));
  for (const GpuNames& gpu : job.cards) {
    row("", formatted("GPU {}  {}  {}  {}", gpu.index, gpu.uuid, gpu.pci, gpu.path));
  }
  if (job.started_at) row("Fence", job.fenced ? "on" : "none");
  if (job.port) row("Port", std::to_string(*job.port));

  row("Submitted", local_time(job.submitted_at));
  if (job.started_at) row("Started", local_time(*job.started_at));
  if (job.ended_at) row("Ended", local_time(*job.ended_at));
  if (job.started_at) {
    row("Run time", format_duration(job.ended_at.value_or(os::wall_time()) - *job.started_at));
  }
  if (job.time_limit) row("Time limit", format_duration(*job.time_limit));
  return table.render();
}

}  // namespace

int show_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool json = false;
  Strings ids;
  const Usage usage{.command = "show",
                    .synopsis = "[OPTIONS] ID",
                    .about = "Show one job, whether it waits, runs or has ended.",
                    .examples = "show 12\nshow 12 --json",
                    .options = endpoint.after({json_option(json)}),
                    .operands = &ids};
  if (const auto status = parse_arguments(usage, arguments)) return *status;
  if (ids.size() != 1) {
    return report(
        {Code::kUsage, formatted("show takes one job id, as in '{} show 12'", program_name())},
        json);
  }
  const auto id = parse_job_id(ids.front());
  if (!id) return report(id.error(), json);
  const auto job = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{*id});
  if (!job) return report(job.error(), json);
  return print(json ? protocol::to_json(*job) : job_text(*job));
}

}  // namespace gl::cli
