#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/gpu.h"
#include "core/request.h"

namespace gl {

using JobId = int64_t;
using UserId = uint32_t;

/// A process for all time: its pid may be reused, but not with the same start time.
struct ProcessId {
  int pid = 0;
  uint64_t start_ticks = 0;
  bool operator==(const ProcessId&) const = default;
};

enum class JobKind {
  kForeground,  ///< `gpu-lease run`: lasts as long as its processes.
  kConnection,  ///< The `lease` request: lasts as long as its connection.
};

constexpr auto names_of(JobKind /*unused*/) {
  return std::to_array<std::string_view>({"foreground", "connection"});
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

/// What happens to processes that outlive the command.
enum class Leftovers { kKeepOnSuccess, kKeep, kStop };

constexpr auto names_of(Leftovers /*unused*/) {
  return std::to_array<std::string_view>({"auto", "keep", "stop"});
}

/// All that is stored of a job.
struct Job {
  JobId id = 0;
  JobId parent = 0;  ///< The job whose GPUs this one takes from, or 0.
  JobKind kind = JobKind::kForeground;
  UserId uid = 0;
  std::string name;
  std::string command;
  Request request;
  std::optional<Duration> time_limit;
  Leftovers leftovers = Leftovers::kKeepOnSuccess;

  JobState state = JobState::kQueued;
  Phase phase = Phase::kCommand;
  std::optional<JobState> outcome;  ///< The state it will end in, once that is known.
  std::optional<int> exit_code;
  std::string reason;

  std::vector<GpuNames> gpus;
  int port = 0;
  bool fenced = false;

  // Since the Unix epoch, for people.
  Duration submitted_at{};
  std::optional<Duration> started_at;
  std::optional<Duration> ended_at;

  // The rest has meaning only during the boot in which it was written.
  std::optional<Duration> limit_due;  ///< On the monotonic clock, which nobody can set.
  std::optional<Duration> kill_due;
  ProcessId supervisor;
  ProcessId process;
  std::string cgroup;  ///< Its folder; empty if it has none.
  uint64_t mark = 0;

  [[nodiscard]] bool ended() const {
    return state != JobState::kQueued && state != JobState::kRunning;
  }
};

}  // namespace gl
