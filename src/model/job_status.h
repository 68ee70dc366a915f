// The states of a job. Each holds only what is valid in it. docs/developers/architecture.md has the
// diagram. Moments are on the steady clock unless they say otherwise.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <variant>

#include "base/units.h"

namespace gl {

/// One moment on both clocks.
struct Moment {
  Duration wall{};    ///< Since the Unix epoch. Anyone with root can set it, and NTP does.
  Duration steady{};  ///< Since boot. It runs on across a restart of the daemon.
};

/// What users are told of a job's status.
enum class JobState { kQueued, kRunning, kSucceeded, kFailed, kCancelled, kTimedOut, kLost };

constexpr auto names_of(JobState /*unused*/) {
  return std::to_array<std::string_view>(
      {"queued", "running", "succeeded", "failed", "cancelled", "timed_out", "lost"});
}

/// Whether it has ended, and not well.
constexpr bool is_unsuccessful(JobState state) { return state > JobState::kSucceeded; }

inline constexpr std::array<JobState, 4> kUnsuccessful{JobState::kFailed, JobState::kCancelled,
                                                       JobState::kTimedOut, JobState::kLost};

/// What users are told of how far a running job has come. It moves down this list only.
enum class Phase { kCommand, kSettling, kLeftovers, kStopping, kReleasing };

constexpr auto names_of(Phase /*unused*/) {
  return std::to_array<std::string_view>(
      {"command", "settling", "leftovers", "stopping", "releasing"});
}

/// Out of the queue: it is held, or waits for a dependency, a time or its turn in a sweep.
struct Blocked {};

/// In the queue, but its client has had no answer yet.
struct Arriving {
  Duration since{};
  bool waits = true;       ///< Otherwise it is refused unless it can start at once.
  bool is_placed = true;   ///< Its process is in its cgroup, if it is to have one.
  bool is_return = false;  ///< It was `Away`, so it is stored and others may know of it.
};

/// In the queue, and waiting for nothing but GPUs.
struct Waiting {};

/// A `run --key` whose caller has left. It keeps its place, and is skipped.
struct Away {
  Duration until{};
};

/// What `Starting` and `Running` know of the time limit.
struct LimitWatch {
  bool is_listing = false;  ///< The limit has come, and the processes are being listed.
  /// The command had yet to start, so the limit was put off. It is looked at again then.
  std::optional<Duration> recheck_at;
};

/// It has its GPUs, but its supervisor has not been told to run the command.
struct Starting : LimitWatch {};

struct Running : LimitWatch {};

/// What the states between the command's end and the release know.
struct WindDown {
  Duration since{};
  bool is_listing = false;             ///< The processes are being listed.
  bool is_tree_empty = false;          ///< By the word of the supervisor, which is a subreaper.
  bool owes_answer = false;            ///< The supervisor has reported, and waits to hear the rest.
  std::optional<Duration> settle_at;   ///< Processes that are still there then are leftovers.
  std::optional<Duration> recheck_at;  ///< For changes that no event would tell of.
  std::optional<Duration> empty_since;
  std::optional<Moment> reported_end;  ///< If the job ended while no daemon ran.
};

/// The command has ended, and its other processes have a moment to follow.
struct Settling : WindDown {};

/// Processes have outlived the command, and they keep the lease.
struct Lingering : WindDown {
  bool is_idle = false;  ///< None of them has used a GPU. Only a background job is looked at.
};

/// Its programs get SIGTERM, and then its other processes. After the grace period all get SIGKILL.
struct Stopping : WindDown {
  enum class Force { kTerminated, kKilled, kUnkillable };

  Duration kill_due{};
  bool owes_sigterm = false;  ///< The processes are still being searched for.
  Force force = Force::kTerminated;
  std::optional<Duration> unkillable_at;  ///< While the force is `kKilled`.
};

/// No process is left, but the driver may still be letting go of their memory.
struct Releasing {
  Duration since{};
  bool left_helpers = false;
  std::optional<Moment> reported_end;
};

/// A sweep that is still counting the outcomes of its tasks, as some have not ended.
struct Summing {};

struct Ended {
  JobState state = JobState::kLost;
  Moment at;  ///< A job that was read from the store has the time of day alone.
};

using Status = std::variant<Blocked, Arriving, Waiting, Away, Starting, Running, Settling,
                            Lingering, Stopping, Releasing, Summing, Ended>;

/// The part of the status that has this type, or null. It may be a base of several states.
template <typename Part, typename AnyStatus>
Part* part_of(AnyStatus& status) {
  return std::visit(
      []<typename State>(State& state) -> Part* {
        if constexpr (std::is_base_of_v<Part, State>) {
          return &state;
        } else {
          return nullptr;
        }
      },
      status);
}

}  // namespace gl
