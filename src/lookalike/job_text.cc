#include "lookalike/job_text.h"

#include <algorithm>
#include <map>

#include "lookalike/values.h"
#include "os/clock.h"

namespace gl::lookalike {
namespace {

using protocol::JobView;

/// The first are in the order of JobState. Those after COMPLETING may be asked for, and never
/// occur.
constexpr auto kStates = std::to_array<SlurmState>({{"PENDING", "PD"},
                                                    {"RUNNING", "R"},
                                                    {"COMPLETED", "CD"},
                                                    {"FAILED", "F"},
                                                    {"CANCELLED", "CA"},
                                                    {"TIMEOUT", "TO"},
                                                    {"NODE_FAIL", "NF"},
                                                    {"OUT_OF_MEMORY", "OOM"},
                                                    {"COMPLETING", "CG"},
                                                    {"CONFIGURING", "CF"},
                                                    {"SUSPENDED", "S"},
                                                    {"PREEMPTED", "PR"},
                                                    {"REQUEUED", "RQ"},
                                                    {"RESIZING", "RS"},
                                                    {"STOPPED", "ST"},
                                                    {"BOOT_FAIL", "BF"},
                                                    {"DEADLINE", "DL"}});
constexpr SlurmState kOutOfMemory = kStates[7];
constexpr SlurmState kCompleting = kStates[8];

bool reason_has(const JobView& job, std::string_view words) {
  return job.reason.find(words) != std::string::npos;
}

/// Only the daemon's own finding has the colon. A guess from the job's output does not.
bool ran_out_of_memory(const JobView& job) {
  return job.state == JobState::kFailed && reason_has(job, "it ran out of host memory:");
}

const char* waiting_reason(const JobView& job) {
  if (job.held) return "JobHeldUser";
  if (job.place) return job.place == 1 ? "Resources" : "Priority";
  for (const auto& [words, reason] : {std::pair{"its dependency", "Dependency"},
                                      {"to begin in", "BeginTime"},
                                      {"runs at most", "JobArrayTaskLimit"},
                                      {"reservation", "Reservation"}}) {
    if (reason_has(job, words)) return reason;
  }
  return "Priority";
}

}  // namespace

SlurmState state_of(const JobView& job) {
  if (job.phase == Phase::kStopping) return kCompleting;
  return ran_out_of_memory(job) ? kOutOfMemory : kStates.at(static_cast<size_t>(job.state));
}

std::optional<const char*> state_named(std::string_view text) {
  for (const auto& [name, code] : kStates) {
    if (lower(text) == lower(name) || lower(text) == lower(code)) return name;
  }
  return std::nullopt;
}

const char* reason_of(const JobView& job) {
  if (ran_out_of_memory(job)) return "OutOfMemory";
  switch (job.state) {
    case JobState::kQueued: return waiting_reason(job);
    case JobState::kFailed: return ending_of(job).signal != 0 ? "RaisedSignal" : "NonZeroExitCode";
    case JobState::kTimedOut: return "TimeLimit";
    case JobState::kLost: return "NodeDown";
    default: return "None";
  }
}

Ending ending_of(const JobView& job) {
  const int status = job.exit_code.value_or(0);
  // The reason of a job that was stopped says why, and not how its command took that.
  const bool is_signal =
      status > kExitSignalBase && (job.state != JobState::kFailed || reason_has(job, "killed"));
  return is_signal ? Ending{.signal = status - kExitSignalBase} : Ending{status};
}

std::string exit_text(Ending ending) { return formatted("{}:{}", ending.status, ending.signal); }

std::string label(const JobView& job, std::string_view name, const char* otherwise) {
  const std::string value = label_of(job.slurm_labels, name);
  return value.empty() ? otherwise : value;
}

std::string job_name(const JobView& job) {
  if (!job.name.empty()) return job.name;
  const std::string program = job.command.substr(0, job.command.find(' '));
  return program.empty() ? std::string(name_of(job.kind)) : program.substr(program.rfind('/') + 1);
}

std::string partition_of(const JobView& job) { return label(job, "partition", kDefaultPartition); }

std::string qos_of(const JobView& job) { return label(job, "qos", "normal"); }

int cpus_of(const JobView& job) {
  return job.host.cpus.value_or(to_integer<int16_t>(label(job, "cpus")).value_or(1));
}

int array_index(const JobView& job) {
  // With --param, several tasks may have one index.
  if (job.sweep && !job.task.params.empty()) return static_cast<int>(job.id - *job.sweep - 1);
  return job.task.index.value_or(0);
}

Duration run_time(const JobView& job) {
  return job.started_at ? job.ended_at.value_or(os::wall_time()) - *job.started_at : Duration();
}

std::optional<Duration> time_limit_of(const JobView& job) {
  return job.time_limit < kUnlimited ? job.time_limit : std::nullopt;
}

std::optional<Duration> start_of(const JobView& job) {
  return job.started_at ? job.started_at : job.expected.start;
}

std::optional<Duration> end_of(const JobView& job) {
  const auto start = start_of(job);
  const auto limit = time_limit_of(job);
  return job.ended_at || !start || !limit ? job.ended_at : *start + *limit;
}

std::string dependency_text(const JobView& job) {
  const std::string asked = label(job, "dependency");
  return asked.empty() || job.state != JobState::kQueued || job.place ? "(null)"
                                                                      : asked + "(unfulfilled)";
}

std::string command_text(const JobView& job) {
  const std::string command =
      job.slurm_labels.empty() ? job.shown_command() : label(job, "command");
  return command.empty() ? "(null)" : command;
}

std::string resources_text(const JobView& job, std::optional<char> unit) {
  return formatted("cpu={}{}{},node=1", cpus_of(job),
                   job.count > 0 ? formatted(",gres/gpu={}", job.count) : "",
                   job.host.ram_mib ? ",mem=" + format_memory(*job.host.ram_mib, unit) : "");
}

std::string JobRow::tasks_text() const {
  if (indices.empty()) return job->sweep ? std::to_string(array_index(*job)) : "";
  const std::string most = label(*job, "throttle");
  // Slurm lists indices as the kernel lists processors: "0-3,7".
  return format_cores(indices) + (most.empty() ? "" : "%" + most);
}

std::string JobRow::id_text() const {
  if (!job->sweep) return std::to_string(job->id);
  return formatted("{}_{}", *job->sweep, indices.empty() ? tasks_text() : "[" + tasks_text() + "]");
}

std::vector<JobRow> rows_of(const std::vector<JobView>& jobs, bool folds_arrays) {
  std::vector<JobRow> rows;
  std::map<std::pair<JobId, bool>, size_t> folded;
  for (const JobView& job : jobs) {
    // A task that has been requeued keeps a row of its own.
    if (!folds_arrays || !job.sweep || job.state != JobState::kQueued || job.attempt > 1) {
      rows.push_back({&job});
      continue;
    }
    const auto [position, is_new] = folded.try_emplace({*job.sweep, job.held}, rows.size());
    if (is_new) rows.push_back({&job});
    rows[position->second].indices.push_back(array_index(job));
  }
  for (JobRow& row : rows) std::sort(row.indices.begin(), row.indices.end());
  return rows;
}

}  // namespace gl::lookalike
