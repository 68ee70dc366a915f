#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "client/daemon_link.h"
#include "client/job_output.h"
#include "os/clock.h"
#include "os/files.h"
#include "term/output.h"
#include "term/table.h"
#include "term/times.h"

namespace gl::cli {
namespace {

/// The client reads it, so that the kernel decides who may.
Strings stderr_tail(const protocol::JobView& job) {
  constexpr off_t kBytes = 4096;
  constexpr ptrdiff_t kLines = 12;
  const bool failed = job.state == JobState::kFailed || job.state == JobState::kTimedOut ||
                      job.state == JobState::kLost;
  if (!failed || !job.stderr_path || (job.uid != ::geteuid() && ::geteuid() != 0)) return {};
  Strings lines = split(read_output_tail(job, job.stderr_path, kBytes).value_or(""), "\r\n");
  if (std::ssize(lines) > kLines) lines.erase(lines.begin(), lines.end() - kLines);
  return lines;
}

std::string job_text(const protocol::JobView& job) {
  Table table;
  const auto row = [&table](const char* label, const std::string& value) {
    if (!value.empty()) table.add_row({label, value});
  };
  row(job.tasks ? "Sweep" : "Job", std::to_string(job.id));
  if (job.tasks && job.first_task)
    row("Tasks", formatted("jobs {} to {}", *job.first_task, *job.first_task + *job.tasks - 1));
  row("Nodes", job.nodes.value_or(""));
  if (job.task.index)
    row("Task", formatted("{}{} {}", *job.task.index,
                          job.sweep ? formatted(" of sweep {}", *job.sweep) : "",
                          join(job.task.params, " ")));
  row("Name", job.name);
  row("User", job.user);
  row("Agent", job.agent.value_or(""));
  row("Command", job.command);
  row("Directory", job.directory.value_or(""));
  if (job.request) row("Options", as_flags(*job.request));
  std::string state(name_of(job.state));
  if (job.place) state += formatted(", #{} in line", *job.place);
  if (job.phase && job.phase != Phase::kCommand) state += formatted(" ({})", name_of(*job.phase));
  row("State", state);
  row("Reason", job.reason);
  if (job.expected.start) row("Expected", start_phrase(job.expected));
  if (job.priority != 0) row("Priority", std::to_string(job.priority));
  if (job.exit_code) row("Exit code", std::to_string(*job.exit_code));
  if (job.attempt > 1) row("Attempt", std::to_string(job.attempt));
  for (const PastAttempt& past : job.earlier_attempts) {
    table.add_row(
        {formatted("Attempt {}", past.number),
         formatted(
             "{}, from {} for {}{}{}{}{}", name_of(past.state), local_time(past.started_at),
             format_duration(past.ended_at - past.started_at), past.gpus.empty() ? "" : " on GPU ",
             join(past.gpus, ",", [](const GpuNames& gpu) { return std::to_string(gpu.index); }),
             past.reason.empty() ? "" : ": ", past.reason)});
  }
  if (job.parent) row("Inside job", std::to_string(*job.parent));

  row("GPUs", job.count == 0 ? "none"
                             : formatted("{}{}{}", job.gpu_names.empty() ? "wants " : "", job.count,
                                         job.simulated ? ", simulated" : ""));
  for (const GpuNames& gpu : job.gpu_names) {
    row("", formatted("GPU {}  {}  {}  {}", gpu.index, gpu.uuid, gpu.pci, gpu.path));
  }
  if (job.share_mib) row("Booked on each", format_size(*job.share_mib * kMiB));
  if (job.peak_memory_mib) row("Peak GPU memory", format_size(*job.peak_memory_mib * kMiB));
  if (job.mean_utilization) row("Mean utilisation", formatted("{}%", *job.mean_utilization));
  row("Processors", processors_text(job));
  if (job.host.cpu_time) row("Processor time", format_duration(*job.host.cpu_time));
  row("Host memory", host_memory_text(job));
  if (!job.gpu_names.empty() || (job.count == 0 && job.started_at))
    row("Fence", job.fenced ? "on" : "none");
  if (job.port) row("Port", std::to_string(*job.port));

  row("Submitted", local_time(job.submitted_at));
  if (job.started_at) row("Started", local_time(*job.started_at));
  if (job.ended_at) row("Ended", local_time(*job.ended_at));
  if (job.started_at) {
    row("Run time", format_duration(job.ended_at.value_or(os::wall_time()) - *job.started_at));
  }
  if (job.time_limit) row("Time limit", format_duration(*job.time_limit));
  row("Output", job.stdout_path.value_or(""));
  if (job.stderr_path != job.stdout_path) row("Errors", job.stderr_path.value_or(""));
  if (!job.stderr_tail.empty()) table.add_row({"End of stderr:"});
  for (const std::string& line : job.stderr_tail) table.add_note(line);
  return table.render();
}

std::string why_text(const protocol::JobView& job) {
  const std::string subject = formatted("{} {}", job.tasks ? "Sweep" : "Job", job.id);
  const std::string reason = job.reason.empty() ? "" : ": " + printable(job.reason);
  if (job.ended_at) return formatted("{} has ended ({}){}.\n", subject, name_of(job.state), reason);
  if (job.state == JobState::kRunning) {
    return formatted("{} is running{}{}.\n", subject,
                     job.gpus.empty() ? "" : " on GPU " + comma_list(job.gpus), reason);
  }
  return formatted("{} waits{}{}.\nIt {}.\n", subject,
                   job.place ? formatted(", #{} in line", *job.place) : "", reason,
                   start_phrase(job.expected));
}

int print_job(const Strings& arguments, Syntax syntax,
              std::string (*as_text)(const protocol::JobView&)) {
  EndpointOptions endpoint;
  bool json = false;
  bool full = false;
  Strings ids;
  std::vector<Option> options{json_option(json)};
  if (as_text == job_text)
    options.push_back(
        {"--full", "", "With --json, add all that was asked for and the earlier attempts", &full});
  syntax.options = endpoint.after(options);
  syntax.operands = &ids;
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto id = parse_one_job_id(ids);
  if (!id) return report(id.error(), json);
  auto job = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{*id, full || !json});
  if (!job) return report(job.error(), json);
  job->stderr_tail = stderr_tail(*job);
  return print(json ? protocol::to_json(*job) : as_text(*job));
}

}  // namespace

int show_command(const Strings& arguments) {
  return print_job(arguments,
                   {"show", "[OPTIONS] ID", "Show one job, whether it waits, runs or has ended.",
                    "show 12\nshow 12 --json"},
                   job_text);
}

int why_command(const Strings& arguments) {
  return print_job(
      arguments,
      {"why", "[OPTIONS] ID",
       "Say why a job waits, and when it will start. A promise holds short of a fault, outside\n"
       "use or an admin's act. An estimate goes by how long jobs like these have run.",
       "why 12\nwhy 12 --json"},
      why_text);
}

}  // namespace gl::cli
