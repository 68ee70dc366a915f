#include "cli/commands/commands.h"
#include "cli/commands/request_flags.h"
#include "client/daemon_link.h"
#include "client/job_output.h"
#include "os/clock.h"
#include "os/terminal.h"
#include "protocol/task_text.h"
#include "protocol/view_text.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

std::string snapshot_text(const Snapshot& snapshot) {
  if (snapshot.folder.empty()) return "";
  if (snapshot.commit.empty()) return "none yet";
  return snapshot.commit + (snapshot.uncommitted ? ", with uncommitted changes" : "");
}

std::string failure_text(const protocol::JobView& job) {
  std::string text = job.stderr_tail.empty() ? "" : "End of stderr:\n";
  for (const std::string& line : job.stderr_tail) text += formatted("    {}\n", printable(line));
  if (job.failed_tasks.empty()) return text;
  const size_t most = os::terminal_width(STDOUT_FILENO) ? 40 : SIZE_MAX;
  const auto listed = std::span(job.failed_tasks).first(std::min(most, job.failed_tasks.size()));
  text += "\n";
  for (const std::string& line : protocol::failed_tasks_lines(listed))
    text += fitted(line, line.starts_with(' ') ? 4 : 0);
  if (listed.size() < job.failed_tasks.size()) {
    text += formatted("and {} more; '{} show {} | less' lists all\n",
                      job.failed_tasks.size() - listed.size(), program_name(), job.id);
  }
  if (job.uid != ::geteuid()) return text;
  return text + "\n" +
         fitted(
             formatted("'{} rerun --failed {}' runs them again; it takes another --time, --gpus or "
                       "--memory.",
                       program_name(), job.id));
}

std::string job_text(const protocol::JobView& job) {
  std::vector<std::pair<std::string, std::string>> rows;
  const auto row = [&rows](const std::string& label, const std::string& value) {
    if (!value.empty()) rows.emplace_back(label, value);
  };
  row(job.tasks ? "Sweep" : "Job", std::to_string(job.id));
  if (job.tasks && job.first_task)
    row("Tasks", formatted("jobs {} to {}", *job.first_task, *job.first_task + *job.tasks - 1));
  row("Progress", protocol::progress_text(job));
  row("Nodes", job.nodes.value_or(""));
  if (job.task.index)
    row("Task", formatted("{}{}{}{}", *job.task.index,
                          job.sweep ? formatted(" of sweep {}", *job.sweep) : "",
                          job.task.params.empty() ? "" : ": ", join(job.task.params, " ")));
  row("Name", job.name);
  row("User", job.user);
  row("Agent", job.agent.value_or(""));
  row("Command", job.shown_command());
  row("Directory", job.directory.value_or(""));
  row("Commit", snapshot_text(job.snapshot));
  row("Snapshot", job.snapshot.folder);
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
    row(formatted("Attempt {}", past.number),
        formatted(
            "{}, from {} for {}{}{}{}{}", name_of(past.state), local_time(past.started_at),
            format_duration(past.ended_at - past.started_at), past.gpus.empty() ? "" : " on GPU ",
            join(past.gpus, ",", [](const GpuNames& gpu) { return std::to_string(gpu.index); }),
            past.reason.empty() ? "" : ": ", past.reason));
  }
  if (job.pid) row("Pid", std::to_string(*job.pid));
  if (job.parent) row("Inside job", std::to_string(*job.parent));

  row("GPUs",
      job.count == 0
          ? "none"
          : formatted("{}{}{}{}", job.gpu_names.empty() && !job.tasks ? "wants " : "", job.count,
                      job.tasks ? " for each task" : "", job.simulated ? ", simulated" : ""));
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
  size_t width = 0;
  for (const auto& [label, value] : rows) width = std::max(width, label.size() + 2);
  std::string text;
  for (const auto& [label, value] : rows)
    text += fitted(formatted("{:<{}}{}", label, width, printable(value)), width);
  return text + failure_text(job);
}

std::string why_text(const protocol::JobView& job) {
  const std::string subject = formatted("{} {}", job.tasks ? "Sweep" : "Job", job.id);
  const std::string reason = job.reason.empty() ? "" : ": " + printable(job.reason);
  if (job.ended_at)
    return fitted(formatted("{} has ended ({}){}.", subject, name_of(job.state), reason));
  if (job.state == JobState::kRunning) {
    return fitted(formatted("{} is running{}{}.", subject,
                            job.gpus.empty() ? "" : " on GPU " + comma_list(job.gpus), reason));
  }
  return fitted(formatted("{} waits{}{}.", subject,
                          job.place ? formatted(", #{} in line", *job.place) : "", reason)) +
         fitted(formatted("It {}.", start_phrase(job.expected)));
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
  if (json || as_text == job_text) add_failure(endpoint, *job);
  return print(json ? protocol::to_json(*job) : as_text(*job));
}

}  // namespace

int show_command(const Strings& arguments) {
  return print_job(arguments,
                   {"show", "[OPTIONS] ID",
                    "Show one job, whether it waits, runs or has ended. For a sweep, list the "
                    "tasks that failed.",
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
