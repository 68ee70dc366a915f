#include "slurm/jobs.h"

#include <sys/wait.h>

#include <map>

#include "launch/placeholders.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "protocol/task_text.h"
#include "protocol/view_text.h"
#include "slurm/gpus.h"
#include "slurm/records.h"
#include "slurm/tag.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

using protocol::JobView;

enum Column {
  kId,
  kArray,
  kTask,
  kUser,
  kUid,
  kState,
  kStatus,
  kReason,
  kSubmitted,
  kStarted,
  kEnded,
  kLimit,
  kGpusPerNode,
  kGpusInAll,
  kNodes,
  kBatch,
  kFolder,
  kComment,
  kName
};

struct Row {
  JobView view;
  std::optional<Tag> tag;
  JobId array = 0;
  bool has_gpus = false;
};

std::optional<Duration> moment(const std::string& text) {
  const auto seconds = to_integer<int64_t>(text);
  return seconds > 0 ? std::optional<Duration>(std::chrono::seconds(seconds.value_or(0)))
                     : std::nullopt;
}

std::string wait_reason(const std::string& reason) {
  static const std::map<std::string, std::string> kSentences{
      {"Resources", "other jobs hold the GPUs or processors that it needs"},
      {"Priority", "jobs of higher priority are ahead of it"},
      {"Dependency", "its dependency has yet to end"},
      {"DependencyNeverSatisfied", "its dependency did not succeed"},
      {"JobHeldUser", "it is held"},
      {"JobHeldAdmin", "an admin holds it"},
      {"BeginTime", "its time to begin has not come"},
      {"JobArrayTaskLimit", "its sweep runs as many tasks as it may"},
      {"None", "Slurm has not looked at it yet"}};
  const auto found = kSentences.find(reason);
  return found != kSentences.end() ? found->second : "Slurm says " + reason;
}

/// Slurm prints STATUS:SIGNAL from 23.02 on, and before that the number that wait() gave.
int exit_status_in(const std::string& text) {
  const Strings parts = split(text, ":");
  const int first = parts.empty() ? 0 : to_integer<int>(parts.front()).value_or(0);
  const int raw =
      parts.size() == 2 ? W_EXITCODE(first & 0xff, to_integer<int>(parts[1]).value_or(0)) : first;
  if (!WIFSIGNALED(raw)) return WEXITSTATUS(raw);
  // Slurm marks a kill for want of memory with a number that is no signal.
  return kExitSignalBase + (WTERMSIG(raw) < NSIG ? WTERMSIG(raw) : SIGKILL);
}

void add_outcome(const Strings& cells, JobView& job) {
  const std::string& state = cells[kState];
  const int status = exit_status_in(cells[kStatus]);
  job.ended_at = moment(cells[kEnded]).value_or(job.submitted_at);
  if (job.started_at) job.exit_code = status;
  // Slurm's limits are whole minutes, so the task keeps to a finer one itself.
  const bool by_own_limit = (status == kExitTimeLimit || status == kExitSignalBase + SIGKILL) &&
                            had_used_its_time(job, *job.ended_at);
  if (state == "COMPLETED") {
    job.state = JobState::kSucceeded;
  } else if (state == "TIMEOUT" || state == "DEADLINE" || by_own_limit) {
    job.state = JobState::kTimedOut;
    job.reason =
        "it reached its time limit of " + format_duration(job.time_limit.value_or(Duration()));
  } else if (state == "CANCELLED" || state == "PREEMPTED") {
    job.state = JobState::kCancelled;
    job.reason = cells[kReason].starts_with("Dependency") ? "its dependency did not succeed"
                                                          : "it was " + lower(state);
  } else if (state == "FAILED" || state == "OUT_OF_MEMORY") {
    job.state = JobState::kFailed;
    job.exit_code = status != 0 ? status : kExitSignalBase + SIGKILL;
    job.reason = state == "FAILED" ? formatted("the command exited with status {}", *job.exit_code)
                                   : "it ran out of host memory";
  } else {
    job.state = JobState::kLost;
    job.reason = "Slurm says " + state;
  }
}

void add_files(const Row& row, JobView& job) {
  if (!row.tag || job.kind != JobKind::kBackground || job.uid != ::geteuid()) return;
  const std::string id = std::to_string(job.id);
  job.stdout_path = log_path(id, "stdout");
  job.stderr_path = log_path(id, "stderr");
  if (row.tag->output.empty()) return;
  const auto own = launch::fill_placeholders(row.tag->output, {.job = job.id, .task = job.task})
                       .value_or(row.tag->output);
  job.stdout_path = job.stderr_path =
      own.starts_with('/') ? own : formatted("{}/{}", job.directory.value_or(""), own);
}

Row read_row(const Strings& cells) {
  const std::string& gpus = cells[cells[kGpusPerNode].empty() ? kGpusInAll : kGpusPerNode];
  Row row{.tag = Tag::decode(cells[kComment]), .has_gpus = gpus.find("gpu") != std::string::npos};
  JobView& job = row.view;
  job = {.id = to_integer<JobId>(cells[kId]).value_or(0),
         .user = cells[kUser],
         .uid = to_integer<UserId>(cells[kUid]).value_or(0),
         .name = row.tag ? row.tag->name : "",
         .command = row.tag ? row.tag->command : cells[kName],
         .count = !row.has_gpus
                      ? 0
                      : to_integer<int>(gpus.substr(gpus.find_last_of(":=") + 1)).value_or(1),
         .simulated = os::environment_value("GPU_LEASE_SIMULATE").has_value(),
         .submitted_at = moment(cells[kSubmitted]).value_or(Duration()),
         .kind = cells[kBatch] == "0" ? JobKind::kForeground : JobKind::kBackground,
         .directory = cells[kFolder]};
  // Slurm leaves the hours out of a limit below one.
  const auto limit = parse_duration(std::count(cells[kLimit].begin(), cells[kLimit].end(), ':') == 1
                                        ? "0:" + cells[kLimit]
                                        : cells[kLimit]);
  if (limit) job.time_limit = *limit;
  if (row.tag && row.tag->time_limit &&
      (!limit || *limit - *row.tag->time_limit < std::chrono::minutes(2)))
    job.time_limit = row.tag->time_limit;
  if (!cells[kTask].empty()) {
    job.sweep = row.array = to_integer<JobId>(cells[kArray]).value_or(0);
    if (const auto position = to_integer<int>(cells[kTask]))
      job.task = task_at(row.tag ? row.tag->token : "", *position);
    job.name = protocol::with_task_filled(job.name, job.id, job.task);
    job.filled_command = protocol::filled_command({.command = job.command}, job.id, job.task);
  }
  if (!cells[kNodes].empty()) job.nodes = cells[kNodes];

  const std::string& state = cells[kState];
  if (state == "PENDING" || state.starts_with("REQUEUE") || state == "EXPEDITING" ||
      state == "RESV_DEL_HOLD" || state == "SPECIAL_EXIT") {
    job.reason = wait_reason(cells[kReason]);
    job.held = cells[kReason].starts_with("JobHeld");
    if (const auto start = moment(cells[kStarted]))
      job.expected = {start, protocol::Certainty::kEstimate};
  } else if (state == "RUNNING" || state == "CONFIGURING" || state == "COMPLETING" ||
             state == "SUSPENDED" || state == "STOPPED" || state == "SIGNALING" ||
             state == "RESIZING" || state == "STAGE_OUT") {
    job.state = JobState::kRunning;
    job.phase = state == "COMPLETING" ? Phase::kStopping : Phase::kCommand;
    job.started_at = moment(cells[kStarted]);
  } else {
    if (job.nodes) job.started_at = moment(cells[kStarted]);
    add_outcome(cells, job);
  }
  add_files(row, job);
  return row;
}

Result<std::vector<Row>> list_jobs(const Strings& filters) {
  Strings command{"squeue", "--array"};
  command.insert(command.end(), filters.begin(), filters.end());
  const auto rows = ask_rows(
      command, {"JobID", "ArrayJobID", "ArrayTaskID", "UserName", "UserID", "State", "exit_code",
                "Reason", "SubmitTime", "StartTime", "EndTime", "TimeLimit", "tres-per-node",
                "tres-per-job", "NodeList", "BatchFlag", "WorkDir", "Comment", "Name"});
  if (!rows) return pass_on(rows);
  std::vector<Row> jobs;
  for (const Strings& cells : *rows) jobs.push_back(read_row(cells));
  return jobs;
}

JobView sum_up(JobId id, const std::vector<Row>& tasks) {
  const auto own =
      std::find_if(tasks.begin(), tasks.end(), [id](const Row& row) { return row.view.id == id; });
  JobView sweep = (own != tasks.end() ? *own : tasks.front()).view;
  sweep.id = id;
  sweep.kind = JobKind::kSweep;
  sweep.tasks = tasks.front().tag ? tasks.front().tag->tasks : static_cast<int>(tasks.size());
  sweep.sweep.reset();
  sweep.task = {};
  const JobView* failure = nullptr;
  int active = 0;
  int succeeded = 0;
  for (const Row& row : tasks) {
    const JobView& task = row.view;
    if (task.started_at)
      sweep.started_at = std::min(sweep.started_at.value_or(*task.started_at), *task.started_at);
    sweep.ended_at = std::max(sweep.ended_at, task.ended_at);
    active += task.ended_at ? 0 : 1;
    succeeded += task.state == JobState::kSucceeded ? 1 : 0;
    if (task.ended_at && task.state != JobState::kSucceeded &&
        (failure == nullptr || task.task.index < failure->task.index))
      failure = &task;
  }
  if (active > 0) {
    sweep.state = sweep.started_at ? JobState::kRunning : JobState::kQueued;
    if (sweep.started_at)
      sweep.reason =
          formatted("{} of {} have ended", *sweep.tasks - active, counted(*sweep.tasks, "task"));
    sweep.ended_at.reset();
    sweep.exit_code.reset();
    return sweep;
  }
  sweep.state = failure != nullptr ? failure->state : JobState::kSucceeded;
  sweep.exit_code = failure != nullptr ? failure->exit_code : 0;
  const bool some_forgotten = *sweep.tasks > std::ssize(tasks);
  sweep.reason = some_forgotten
                     ? "all its tasks have ended"
                     : formatted("{} of {} succeeded", succeeded, counted(*sweep.tasks, "task"));
  if (const auto& tag = tasks.front().tag; tag && some_forgotten && sweep.uid == ::geteuid())
    add_forgotten_tasks(tag->token, sweep);
  return sweep;
}

}  // namespace

bool had_used_its_time(const JobView& job, Duration by) {
  return job.time_limit && job.started_at &&
         by - *job.started_at + std::chrono::seconds(1) >= *job.time_limit;
}

Result<std::string> name_for_slurm(const JobView& job) {
  if (!job.sweep) return std::to_string(job.id);
  const auto rows =
      ask_rows({"squeue", "--array", formatted("--jobs={}", job.id)}, {"ArrayTaskID"});
  if (!rows) return pass_on(rows);
  return rows->empty() ? std::to_string(job.id)
                       : formatted("{}_{}", *job.sweep, rows->front().front());
}

Result<JobView> show_job(JobId id) {
  auto rows = list_jobs({"--states=all", formatted("--jobs={}", id)});
  if (!rows && rows.error().code != Code::kNotFound) return pass_on(rows);
  if (!rows || rows->empty()) return recall(id);
  if (rows->front().array == id) return sum_up(id, *rows);
  JobView job = rows->front().view;
  if (!job.started_at) return job;
  auto gpus = gpus_by_job({std::to_string(id)});
  if (!gpus[id].empty()) job.gpus = gpus[id].begin()->second;
  return job;
}

std::optional<JobView> find_run(const std::string& token) {
  for (Row& row : list_jobs({"--states=all", "--me"}).value_or(std::vector<Row>())) {
    if (row.tag && row.tag->token == token) return std::move(row.view);
  }
  return std::nullopt;
}

Result<protocol::Overview> overview(bool as_table, const protocol::JobSelection& only) {
  auto rows = list_jobs({});
  auto gpus = rows ? list_gpus() : pass_on(rows);
  if (!gpus) return pass_on(gpus);
  protocol::Overview all{.gpus = std::move(*gpus),
                         .simulated = os::environment_value("GPU_LEASE_SIMULATE").has_value()};
  std::stable_partition(rows->begin(), rows->end(),
                        [](const Row& row) { return row.view.state == JobState::kQueued; });
  auto held = gpus_by_job({});
  int place = 0;
  for (Row& row : *rows) {
    JobView& job = row.view;
    if (!row.has_gpus && !row.tag && held[job.id].empty()) continue;
    if (job.state == JobState::kQueued && !job.held) job.place = ++place;
    for (const auto& [nodes, indices] :
         job.started_at ? held[job.id] : decltype(held)::mapped_type()) {
      job.gpus = indices;
      const Strings names =
          nodes.find_first_of("[,") == std::string::npos
              ? Strings{nodes}
              : split(ask({"scontrol", "show", "hostnames", nodes}).value_or(""), "\n");
      for (protocol::GpuView& gpu : all.gpus) {
        if (std::count(names.begin(), names.end(), gpu.node) > 0 &&
            std::count(indices.begin(), indices.end(), gpu.names.index) > 0)
          gpu.jobs.push_back(job.id);
      }
    }
    if (row.has_gpus || row.tag || !job.gpus.empty()) all.jobs.push_back(std::move(job));
  }
  std::erase_if(all.jobs, [&](const JobView& job) { return !only.has(job, ::geteuid()); });
  if (!as_table) return all;
  Strings& table = all.table.emplace();
  for (const JobView& job : std::exchange(all.jobs, {}))
    table.push_back(protocol::status_row(job, os::wall_time()));
  return all;
}

}  // namespace gl::slurm
