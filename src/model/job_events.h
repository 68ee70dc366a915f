// All that can happen to a job. `step` ignores an event that means nothing in the job's state.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "model/job.h"

namespace gl {

/// Why a job is stopped. That decides its outcome, and whether it may be retried.
enum class StopCause {
  kKill,       ///< By its owner or an admin.
  kIdle,       ///< It left its GPUs idle while others waited.
  kOverrun,    ///< It took more memory than it booked.
  kOverRam,    ///< It took more than its --ram where the kernel cannot cap that. It has no grace.
  kPreempted,  ///< It is filler, and an ordinary job needs its GPUs.
  kRestart,    ///< It is to begin again, by `scontrol requeue`.
  kUnused,     ///< It is a booking that nobody has come for.
  kTimeLimit,
  kOuterLimit,   ///< The job around it has reached its time limit.
  kOuterJob,     ///< The job around it has been stopped.
  kDependency,   ///< A job that had to succeed did not.
  kCallerLeft,   ///< Its client has given up or gone.
  kLost,         ///< Nobody is left to say how it ended.
  kCannotStart,  ///< Something that its command needs could not be set up.
  kFinished,     ///< Whoever had the GPUs has given them back, or has no more use for them.
};

struct Stop {
  StopCause cause = StopCause::kKill;
  std::string reason;  ///< For its owner.
  /// If the job is inside another that is being stopped: the grace that the outer job has left.
  Duration outer_grace{};
};

namespace event {

// ---- Before it has GPUs

/// A job with a client has been taken in.
struct Arrived {
  std::string callers_cgroup;  ///< Whose limits go with the command when it is moved.
};
/// The caller of a job that is `Away` is back, and asks as `fresh` does.
struct Returned {
  Job fresh;
  std::string callers_cgroup;
};
/// Its process has been moved into its cgroup, or could not be.
struct Placed {
  std::optional<Error> error;
};
/// Its client is about to be told that it waits.
struct Announced {};
struct Refused {
  Error error;
};
struct Block {};
struct Unblock {};

// ---- Starting

struct Granted {
  std::vector<GpuNames> gpus;
  int port = 0;
  bool fenced = false;
  std::optional<Duration> outer_due;
  std::string cores;
};
/// The launcher has the order for a background job's supervisor.
struct Launched {
  std::string cgroup;
  bool fenced = false;
  uint64_t mark = 0;
  std::string output_path;
};
struct SupervisorReady {
  ProcessId supervisor;
};
/// The start is stored and the fence is up, so the command may run.
struct Committed {};
struct StartFailed {
  Error error;
};
/// The supervisor is still on its way to the command.
struct StartDelayed {};
/// The supervisor has been killed before it could start the command.
struct StartStalled {
  std::string reason;
};

// ---- From and about the supervisor

/// It is on a new connection, or has been continued after Ctrl-Z.
struct SupervisorBack {
  bool has_started = false;
};
/// It gives up without having started the command.
struct Withdrawn {
  std::string reason;
};
/// The supervisor got no answer before the daemon restarted, and has asked again as a new job.
struct Superseded {};
struct CommandExited {
  int exit_code = 0;
  std::string reason;
  bool is_tree_empty = false;
  std::optional<Duration> at;  ///< The time of day when the supervisor saw that.
};
/// The command is gone, but its supervisor is suspended and has not said so.
struct CommandVanished {};
struct SupervisorGone {};

// ---- Ending

struct StopRequested {
  Stop stop;
};
/// A running background job is to be stopped, and queued again.
struct RestartRequested {
  std::string reason;
};
struct SignalRequested {
  int signal = 0;
  SignalTarget target = SignalTarget::kPrograms;
};
/// A stop that an earlier daemon could not store, and that the supervisor has kept.
struct StopRestored {
  JobState outcome = JobState::kCancelled;
  std::string reason;
  bool preempted = false;
};
/// The answer to `effect::ListProcesses`.
struct ProcessesListed {
  Strings members;                     ///< The names of the processes that keep the lease.
  bool is_unsure = false;              ///< Processes came or went, so finding none proves nothing.
  bool has_helpers = false;            ///< Such as ssh-agent. They keep no lease.
  bool is_watched = false;             ///< `TreeChanged` will come when the oldest member exits.
  bool has_inner_jobs = false;         ///< Jobs inside it are queued, or still have processes.
  bool is_unstarted = false;           ///< The supervisor has yet to start the command.
  bool killed_unstarted = false;       ///< It never will, as it has just been killed.
  std::optional<int> unreaped_status;  ///< Of a command whose supervisor is stuck.
  std::optional<std::vector<ProcessId>> awaited;  ///< If a stop has signalled any process.
};
/// One of its processes, or a job inside it, has ended.
struct TreeChanged {};
struct DriverClear {};
struct TimerFired {};
/// `rerun --failed` wants a job that has ended to run again, under the same id.
struct Revived {
  JobId behind = 0;  ///< The latest job, which it goes behind.
  Duration at{};     ///< The time of day of the request.
};

// ---- Changes that leave the status alone

struct Adjusted {
  Terms terms;
  bool promoted = false;
};
/// By `update`.
struct Revised {
  Shared<Spec> spec;
  std::optional<Duration> time_limit;
  bool has_default_limit = false;
};
/// The job around it has been extended.
struct OuterMoved {
  std::optional<Duration> due;
};
struct Measured {
  Usage usage;
};
struct HostMeasured {
  HostUsage usage;
};
struct LeftoversSeen {
  bool is_idle = false;
};
struct LimitNotified {};
/// Somebody has come for a booking.
struct Used {};
struct ExternalTasksChanged {
  std::vector<ExternalTask> tasks;
};

// ---- For a sweep

struct TaskStarted {};
struct TaskEnded {
  JobId task = 0;
  JobState state = JobState::kSucceeded;
  std::optional<int> exit_code;
};
struct TaskRevived {
  JobId task = 0;
};

// ---- When the daemon starts

struct Rebooted {};
struct Recovered {};

}  // namespace event

using Event = std::variant<
    event::Arrived, event::Returned, event::Placed, event::Announced, event::Refused, event::Block,
    event::Unblock, event::Granted, event::Launched, event::SupervisorReady, event::Committed,
    event::StartFailed, event::StartDelayed, event::StartStalled, event::SupervisorBack,
    event::Withdrawn, event::Superseded, event::CommandExited, event::CommandVanished,
    event::SupervisorGone, event::StopRequested, event::RestartRequested, event::SignalRequested,
    event::StopRestored, event::ProcessesListed, event::TreeChanged, event::DriverClear,
    event::TimerFired, event::Revived, event::Adjusted, event::Revised, event::OuterMoved,
    event::Measured, event::HostMeasured, event::LeftoversSeen, event::LimitNotified, event::Used,
    event::ExternalTasksChanged, event::TaskStarted, event::TaskEnded, event::TaskRevived,
    event::Rebooted, event::Recovered>;

}  // namespace gl
