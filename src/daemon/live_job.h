#pragma once

#include <map>
#include <memory>
#include <set>

#include "daemon/connection.h"
#include "daemon/monitor.h"
#include "model/job.h"

namespace gl::daemon {

/// Names one attempt at a job, for a callback that may outlive it.
struct JobHandle {
  JobId id = 0;
  uint64_t serial = 0;
};

/// What the daemon follows a job's processes and client with. A queued background job has none.
struct Tracking {
  explicit Tracking(Loop& loop) : limit(loop), warn(loop), kill(loop), step(loop), recheck(loop) {}

  FdWatch supervisor_exit;
  FdWatch member_exit;
  Timer limit;
  Timer warn;
  Timer kill;
  Timer step;     ///< The end of a wait that belongs to the current phase.
  Timer recheck;  ///< Where no event would tell of a change.
  Duration phase_began{};
  std::vector<ProcessId> known_members;
  std::string callers_cgroup;  ///< Whose limits go with the command when it is moved.
  std::map<std::string, Bytes> hidden_at_start;  ///< `Tenants::hidden_memory`, by UUID.
  std::set<std::string> cleared;                 ///< The GPUs that the driver has let go of.
  std::optional<Duration> empty_since;
  std::optional<Duration> unreported_since;  ///< Its command was first seen to have ended.
  bool left_helpers = false;
  bool awaits_launch = false;            ///< Its supervisor has not been told what to run.
  std::string stall;                     ///< Why it is put back, if it must not start at once.
  std::optional<Duration> reported_end;  ///< When it ended, if that was while no daemon ran.
  std::string complaint;                 ///< What it was last warned of.
  std::string last_update;               ///< What its waiting client was last told.
};

/// A queued or running job, with what the daemon knows of it only while it runs itself.
struct LiveJob : Job {
  LiveJob(Loop& loop, Job job, uint64_t number)
      : Job(std::move(job)), serial(number), loop_(&loop) {}

  [[nodiscard]] JobHandle handle() const { return {id, serial}; }
  /// Made at its first use.
  [[nodiscard]] Tracking& tracking() const {
    if (!tracking_) tracking_ = std::make_unique<Tracking>(*loop_);
    return *tracking_;
  }

  uint64_t serial;
  std::weak_ptr<Connection> client;
  ReadingSeq reading = 0;  ///< The reading that it needs before it may start, or end.

  // While it is queued.
  int unmet_dependencies = 0;
  bool waits = true;      ///< False if it is to be refused unless it can start at once.
  bool placed = true;     ///< False until its process is in its cgroup.
  bool announced = true;  ///< False until it is stored and its client knows of it.
  bool in_line = false;
  bool wants_updates = false;

  // While it runs.
  bool grace_over = false;
  bool tree_known_empty = false;
  bool awaits_done = false;  ///< Its supervisor has reported, and waits to hear the rest.

 private:
  Loop* loop_;
  mutable std::unique_ptr<Tracking> tracking_;
};

}  // namespace gl::daemon
