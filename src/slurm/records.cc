#include "slurm/records.h"

#include <fcntl.h>

#include "model/sweep_plan.h"
#include "os/files.h"
#include "os/process.h"
#include "protocol/codec.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

/// The folder has the sweep's plan, and a file for each task with its exit status.
std::string sweep_folder(const std::string& token) {
  return formatted("{}/sweep_{}", logs_folder(), to_integer<uint64_t>(token).value_or(0));
}

}  // namespace

std::string log_path(std::string_view id, std::string_view stream) {
  return formatted("{}/job_{}_{}.log", logs_folder(), id, stream);
}

std::string recording_lines(const std::string& token, int tasks) {
  std::string lines = formatted(
      "echo $status $began $(date +%s) {} {} >{}/job_$SLURM_JOB_ID.status\n", token,
      tasks > 0 ? formatted("$((SLURM_JOB_ID == SLURM_ARRAY_JOB_ID ? {} : 0))", tasks) : "0",
      shell_words({logs_folder()}));
  if (tasks > 0)
    lines +=
        formatted("echo $status >{}/$SLURM_ARRAY_TASK_ID\n", shell_words({sweep_folder(token)}));
  return lines;
}

Result<> record_plan(const std::string& token, const SweepPlan& plan) {
  if (auto made = os::make_folders(sweep_folder(token), 0700); !made) return made;
  const std::string path = sweep_folder(token) + "/plan";
  const os::Fd file = os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (!file ||
      !os::write_all(file.get(), protocol::encode_record(protocol::ForeignRun{{{.plan = plan}}})))
    return os::cannot("write", path);
  return {};
}

Task task_at(const std::string& token, int position) {
  static std::map<std::string, std::vector<Task>> sweeps;
  const auto [known, is_new] = sweeps.try_emplace(token);
  if (is_new) {
    const auto run = protocol::decode_record<protocol::ForeignRun>(
        os::read_file(sweep_folder(token) + "/plan").value_or(""));
    if (run) known->second = expand_sweep(run->job.spec.plan).value_or(std::vector<Task>());
  }
  return position >= 0 && position < std::ssize(known->second) ? known->second[position]
                                                               : Task{position};
}

void add_forgotten_tasks(const std::string& token, protocol::JobView& sweep) {
  for (int position = 0; position < sweep.tasks && sweep.state == JobState::kSucceeded;
       ++position) {
    const auto status = to_integer<int>(
        trim(os::read_file(formatted("{}/{}", sweep_folder(token), position)).value_or("")));
    if (status == 0) continue;
    sweep.state = status ? JobState::kFailed : JobState::kLost;
    sweep.exit_code = status;
    sweep.reason = formatted("task {} {}", task_at(token, position).index.value_or(0),
                             status ? "failed" : "was stopped, and Slurm has forgotten why");
  }
}

Result<protocol::JobView> recall(JobId id) {
  const std::string name = std::to_string(id);
  const Strings words =
      split(os::read_file(formatted("{}/job_{}.status", logs_folder(), id)).value_or(""), " \n");
  if (words.size() != 5)
    return fail(
        Code::kNotFound,
        "there is no job {}, or Slurm has forgotten it; 'gpu-lease status' lists the active ones",
        id);
  const auto number = [&](size_t word) { return to_integer<int64_t>(words[word]).value_or(1); };
  protocol::JobView job{.id = id,
                        .user = os::environment_value("USER").value_or(""),
                        .uid = ::geteuid(),
                        .state = number(0) == 0 ? JobState::kSucceeded : JobState::kFailed,
                        .exit_code = number(0),
                        .reason = "Slurm has forgotten all else of it",
                        .submitted_at = std::chrono::seconds(number(1)),
                        .started_at = std::chrono::seconds(number(1)),
                        .ended_at = std::chrono::seconds(number(2)),
                        .kind = JobKind::kBackground,
                        .stdout_path = log_path(name, "stdout"),
                        .stderr_path = log_path(name, "stderr")};
  if (number(4) > 0) job.tasks = number(4);
  add_forgotten_tasks(words[3], job);
  return job;
}

}  // namespace gl::slurm
