#pragma once

// Jobs and GPUs as clients see them, on the wire and under --json.

#include <optional>
#include <string>
#include <vector>

#include "model/job.h"

namespace gl::protocol {

enum class Certainty { kEstimate, kPromise };
constexpr auto names_of(Certainty /*unused*/) {
  return std::to_array<std::string_view>({"estimate", "promise"});
}

/// When a queued job will start: at the latest, if that is a promise.
struct Expectation {
  std::optional<Duration> start;
  std::optional<Certainty> certainty;
  std::optional<Duration> likely;  ///< Beside a promise, an estimate that is earlier.
  std::optional<Duration> latest;  ///< Beside an estimate, a promise.
};

/// What a job has booked of the host, and what it uses.
struct JobHostView {
  std::optional<int> cpus;
  std::optional<std::string> cores;
  std::optional<uint64_t> ram_mib;
  std::optional<double> cpus_used;
  std::optional<double> peak_cpus_used;
  std::optional<Duration> cpu_time;
  std::optional<uint64_t> ram_used_mib;
  std::optional<uint64_t> peak_ram_mib;
};

/// How far a sweep has come. Slurm does not tell.
struct SweepProgress {
  std::optional<int> ended;
  std::optional<int> succeeded;
  std::optional<int> running;
};

/// A task that has ended and did not succeed.
struct FailedTask {
  JobId id = 0;
  Task task;
  std::string label;  ///< What tells it from the other tasks: its parameters, index or command.
  JobState state = JobState::kFailed;
  std::optional<int> exit_code;
  std::string reason;
  std::string last_error;  ///< The line of its stderr that says most, for those who may read it.
};

struct JobView {
  JobId id = 0;
  std::string user;
  UserId uid = 0;
  JobState state = JobState::kQueued;
  std::optional<Phase> phase;
  std::optional<int> place;
  std::optional<JobId> parent;
  std::string name;
  std::string command;
  std::string filled_command;  ///< With its task's placeholders filled; empty if it has none.
  int count = 0;
  std::vector<int> gpus;
  std::vector<GpuNames> gpu_names;
  std::optional<int> port;
  bool fenced = false;
  bool simulated = false;
  std::optional<int> exit_code;
  std::string reason;
  std::optional<Duration> time_limit;
  Duration submitted_at{};
  std::optional<Duration> started_at;
  std::optional<Duration> ended_at;
  JobKind kind = JobKind::kForeground;
  std::optional<uint64_t> peak_memory_mib;
  std::optional<int> mean_utilization;
  JobHostView host;
  Expectation expected;
  // These three are for those who ask for the head of the queue alone, or who search.
  std::optional<Duration> limit_at;  ///< When it reaches its limit, or the job around it does.
  Strings expected_gpus;             ///< UUIDs.
  std::optional<Duration> expected_end;
  std::optional<std::string> agent;
  int priority = 0;
  std::optional<uint64_t> share_mib;

  // Of a background job.
  bool held = false;
  bool preemptible = false;
  int attempt = 1;
  std::optional<JobId> sweep;
  Task task;
  std::optional<std::string> directory;
  std::optional<std::string> stdout_path;
  std::optional<std::string> stderr_path;
  std::optional<std::string> terminal;
  Snapshot snapshot;

  Strings slurm_labels;  ///< Of a job that a Slurm look-alike has made.

  // Added by `show`.
  std::optional<int> pid;  ///< Of its command.
  std::optional<Bytes> log_cap;
  std::vector<FailedTask> failed_tasks;
  std::optional<JobRequest> request;
  std::vector<PastAttempt> earlier_attempts;
  Strings stderr_tail;

  std::optional<int> tasks;         ///< Of a sweep.
  std::optional<JobId> first_task;  ///< If its tasks have the ids from there on.
  SweepProgress progress;
  std::optional<std::string> nodes;  ///< On a cluster.

  [[nodiscard]] const std::string& shown_command() const {
    return filled_command.empty() ? command : filled_command;
  }
};

/// Which jobs to list. Each part that is given narrows it.
struct JobSelection {
  bool mine = false;
  std::string user;
  std::string agent;
  std::vector<JobId> jobs;  ///< In ascending order. A sweep stands for its tasks too.

  [[nodiscard]] bool is_narrow() const {
    return mine || !user.empty() || !agent.empty() || !jobs.empty();
  }
  [[nodiscard]] bool names(JobId id) const;
  [[nodiscard]] bool has(const JobView& job, UserId caller) const;
};

struct ProcessView {
  int pid = 0;
  std::optional<std::string> name;
  std::optional<std::string> user;
  std::optional<uint64_t> memory_mib;
  std::optional<JobId> job;
  std::optional<Duration> outside_since;
};

struct GpuView {
  GpuNames names;
  std::string model;
  GpuState state = GpuState::kUnknown;
  std::string reason;
  std::vector<JobId> jobs;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> memory_used_mib;
  std::optional<int> utilization;
  std::vector<ProcessView> processes;
  std::optional<std::string> node;  ///< On a cluster.
  std::optional<std::string> mig;
  std::optional<Duration> idle;  ///< Of a leased GPU.
};

/// Whether the figures of the GPUs are current.
struct Freshness {
  bool stale = false;
  std::optional<std::string> reason;
  /// Some figures are older than the request, but the driver is still expected to answer.
  bool slow = false;
};

/// What jobs can book of the host.
struct HostView {
  int cpus = 0;
  int cpus_booked = 0;
  uint64_t ram_mib = 0;
  uint64_t ram_booked_mib = 0;
};

struct Overview {
  std::vector<GpuView> gpus;
  std::vector<JobView> jobs;
  bool simulated = false;
  bool fence = false;
  bool lock = false;
  size_t queued = 0;
  std::optional<size_t> unlisted;  ///< Of a folded list: how many queued rows it leaves out.
  std::optional<HostView> host;
  Freshness freshness;
  std::optional<std::string> last_error;  ///< Why jobs cannot be stored or started.
  std::optional<Strings> table;  ///< A `status_row` for each job in place of `jobs`, if asked for.
};

/// A reservation that has its GPUs, or is booked for later.
struct BookingView {
  std::optional<JobId> id;  ///< On a cluster it has a name alone.
  std::string name;
  std::string user;
  bool has_begun = false;
  Duration from{};
  std::optional<Duration> until;
  std::optional<int> count;
  std::vector<int> gpus;
  std::optional<uint64_t> share_mib;
  std::optional<std::string> nodes;  ///< On a cluster.
};

struct Calendar {
  std::vector<BookingView> bookings;  ///< The earliest first.
  bool simulated = false;
};

struct OwnGpu {
  int local = 0;
  GpuNames names;
};

/// What `gpu-lease ids` knows.
struct OwnGpus {
  std::string source;  ///< The scheduler.
  std::string how;
  Strings notes;  ///< What cannot be known, and why.
  std::optional<JobId> job;
  bool simulated = false;
  std::vector<OwnGpu> gpus;
};

}  // namespace gl::protocol
