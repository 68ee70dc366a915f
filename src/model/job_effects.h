// What `step` asks the daemon to do. Whatever a client or a process could notice is done only after
// the write that the same step asked for.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/job_events.h"

namespace gl {

/// What the rest of the daemon hears of a job.
struct JobChange {
  enum Kind {
    kAdded,          ///< It is new, or has been read from the store.
    kEnqueued,       ///< It has joined the queue.
    kDequeued,       ///< It has left the queue without starting.
    kPlaced,         ///< Its process is in its cgroup, so it may start.
    kAway,           ///< Its caller has left, and it keeps its place.
    kResumed,        ///< Its waiting client can hear again.
    kAdjusted,       ///< It has new terms, or has been promoted.
    kGranted,        ///< It has left the queue with GPUs.
    kStarted,        ///< Its start is under way, or for a sweep that of its first task.
    kStartFailed,    ///< For a cause, given in `detail`, that may hit the next job too.
    kProgressed,     ///< Its status has changed: it now waits, lingers or is being stopped.
    kAccessChanged,  ///< Other groups may now open its GPUs.
    kReportedEmpty,  ///< Its supervisor says that it has no process left, which is yet to be
                     ///< checked.
    kReleasing,      ///< It has no process left.
    kAttemptEnded,   ///< `kRequeued` or `kEnded` follows.
    kRequeued,       ///< It is blocked, at the beginning of an attempt.
    kEnded,
    kDiscarded,  ///< It has ended before anyone but its client knew of it.
  };

  Kind kind = kAdded;
  Job job;  ///< As it was at that moment.
  std::string detail;
  /// Its spec before an `update`, kept alive until the scheduler no longer points into that.
  Shared<Spec> replaced_spec;
};

/// What is done to a job's processes as they are listed, from the mildest to the harshest.
enum class ProcessAction {
  kLook,        ///< During a stop it is `kTerminate` once the awaited programs have ended.
  kWarn,        ///< The signal of --warn.
  kTerminate,   ///< SIGTERM for those whose turn it is. Jobs inside it stop their own.
  kKill,        ///< SIGKILL, sparing a supervisor that is in the cgroup.
  kKillCgroup,  ///< The last resort, which takes that supervisor along.
};

namespace effect {

struct Persist {
  bool at_once = false;  ///< Otherwise a crash in the next moment may lose the change.
};
/// Stores the job at once, and answers `Refused` if that fails.
struct PersistOrRefuse {};
struct KeepAttempt {
  PastAttempt attempt;
};
struct Publish {
  JobChange change;
};
struct Log {
  std::string text;
};

/// Answered by `Placed`.
struct Place {
  std::string callers_cgroup;
};
/// Answered by `Launched` or `StartFailed`.
struct Launch {};
/// Stores the start and puts up the fence. Answered by `Committed` or `StartFailed`.
struct Commit {
  bool is_repeat = false;
};
/// Answered by `SupervisorGone`.
struct WatchSupervisor {};
/// Answered by `ProcessesListed`. If it is asked for again meanwhile, only the last is answered.
struct ListProcesses {
  ProcessAction action = ProcessAction::kLook;
};
/// Sends a signal that is no stop, such as that of --warn.
struct Warn {
  Warning warning;
};
struct StopInnerJobs {
  Stop stop;
  bool only_queued = false;
};
/// Removes the attempt's cgroup and terminal.
struct Dismantle {
  Job job;
  bool left_helpers = false;  ///< They stay in the cgroup, so its GPUs are closed to them.
};

// ---- For the job's client

struct TellGrant {};
struct TellRefusal {
  Error error;
};
struct TellStoppingLeftovers {
  Strings processes;
};
/// For a background job's log.
struct TellStopReason {
  std::string reason;
};
/// If the stop could not be stored, has the supervisor keep it for the next daemon.
struct TellUnstoredStop {};
struct TellDone {
  Strings leftovers;
};
/// Stores the job and, if `tells`, then tells the supervisor that the job is done. The start of the
/// next job may be handled first.
struct Acknowledge {
  bool tells = true;
};

}  // namespace effect

using Effect =
    std::variant<effect::Persist, effect::PersistOrRefuse, effect::KeepAttempt, effect::Publish,
                 effect::Log, effect::Place, effect::Launch, effect::Commit,
                 effect::WatchSupervisor, effect::ListProcesses, effect::Warn,
                 effect::StopInnerJobs, effect::Dismantle, effect::TellGrant, effect::TellRefusal,
                 effect::TellStoppingLeftovers, effect::TellStopReason, effect::TellUnstoredStop,
                 effect::TellDone, effect::Acknowledge>;
using Effects = std::vector<Effect>;

}  // namespace gl
