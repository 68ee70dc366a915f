#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/shared.h"
#include "model/gpu.h"
#include "model/job_request.h"

namespace gl {

using UserId = uint32_t;

/// A process for all time: its pid may be reused, but not with the same start time.
struct ProcessId {
  int pid = 0;
  uint64_t start_ticks = 0;
  bool operator==(const ProcessId&) const = default;
};

enum class JobKind {
  kForeground,   ///< `gpu-lease run`: lasts as long as its processes.
  kConnection,   ///< The `lease` request: lasts as long as its connection.
  kBackground,   ///< `submit`: the daemon starts its supervisor.
  kSweep,        ///< Stands for its tasks, which are background jobs. It holds no GPU itself.
  kReservation,  ///< `reserve`: GPUs with no command, for the jobs that run inside it.
  kAdopted,      ///< `adopt`: a process that was on its GPUs already.
  kExternal,     ///< Another scheduler's job, whose processes are that scheduler's affair.
};

constexpr auto names_of(JobKind /*unused*/) {
  return std::to_array<std::string_view>(
      {"foreground", "connection", "background", "sweep", "reservation", "adopted", "external"});
}

enum class JobState { kQueued, kRunning, kSucceeded, kFailed, kCancelled, kTimedOut, kLost };

constexpr auto names_of(JobState /*unused*/) {
  return std::to_array<std::string_view>(
      {"queued", "running", "succeeded", "failed", "cancelled", "timed_out", "lost"});
}

/// How far a running job has come. It moves down this list only.
enum class Phase {
  kCommand,    ///< The command runs.
  kSettling,   ///< The command has ended; its other processes have a moment to follow.
  kLeftovers,  ///< They did not, and keep the lease.
  kStopping,   ///< Every process has had TERM, and will get KILL.
  kReleasing,  ///< No process is left; the driver may still be letting go.
};

constexpr auto names_of(Phase /*unused*/) {
  return std::to_array<std::string_view>(
      {"command", "settling", "leftovers", "stopping", "releasing"});
}

/// One point of a sweep.
struct Task {
  std::optional<int> index;
  Strings params;  ///< NAME=VALUE
};

/// What a job's GPUs did while it ran, from a reading each second.
struct Usage {
  std::optional<Bytes> peak_memory;  ///< On any one GPU.
  int64_t utilization_sum = 0;
  int64_t samples = 0;
};

/// What starts afresh when a job is tried again.
struct Attempt {
  JobState state = JobState::kQueued;
  Phase phase = Phase::kCommand;
  std::optional<JobState> outcome;  ///< The state it will end in, once that is known.
  std::optional<int> exit_code;
  std::string reason;

  std::vector<GpuNames> gpus;
  int port = 0;
  bool fenced = false;
  std::string output_path;  ///< `script.output`, filled in and absolute.
  Usage usage;
  bool put_back = false;  ///< It never ran, and returns to the queue.
  bool killed = false;    ///< So it is not tried again, whatever it was already ending of.
  bool warned = false;
  bool limit_notified = false;

  // Since the Unix epoch, for people.
  std::optional<Duration> started_at;
  std::optional<Duration> ended_at;

  // The rest has meaning only during the boot in which it was written.
  std::optional<Duration> limit_due;  ///< On the monotonic clock, which nobody can set.
  std::optional<Duration> kill_due;
  ProcessId supervisor;
  ProcessId process;
  std::string cgroup;  ///< Its folder; empty if it has none.
  uint64_t mark = 0;
  Strings guests;  ///< Of an external job: each an encoded Guest.
};

/// All that is stored of a job.
struct Job : Attempt {
  JobId id = 0;
  JobId parent = 0;  ///< The job whose GPUs this one takes from, or 0.
  JobKind kind = JobKind::kForeground;
  UserId uid = 0;
  Shared<Spec> spec;
  Terms terms;
  Duration submitted_at{};
  bool promoted = false;

  // Of a background job or a sweep.

  int64_t context = 0;  ///< The stored identity and environment that it runs with.

  int attempt = 1;
  JobId sweep = 0;  ///< Of a task.
  Task task;

  // Of a sweep. Its tasks have the ids that follow its own.
  int tasks = 0;
  int tasks_ended = 0;
  int tasks_succeeded = 0;
  JobId first_failure = 0;

  /// Whether a client waits for its GPUs, as opposed to the daemon starting it.
  [[nodiscard]] bool has_client() const {
    return kind == JobKind::kForeground || kind == JobKind::kConnection;
  }

  [[nodiscard]] bool has_command() const {
    return kind == JobKind::kForeground || kind == JobKind::kBackground ||
           kind == JobKind::kAdopted;
  }
  [[nodiscard]] bool was_submitted() const {
    return kind == JobKind::kBackground || kind == JobKind::kSweep;
  }
  [[nodiscard]] bool has_gpu(const Gpu& gpu) const {
    return std::any_of(gpus.begin(), gpus.end(),
                       [&](const GpuNames& own) { return own.uuid == gpu.names.uuid; });
  }
  [[nodiscard]] bool ended() const {
    return state != JobState::kQueued && state != JobState::kRunning;
  }
};

}  // namespace gl
