#pragma once

#include <memory>

#include "core/job.h"
#include "daemon/connection.h"
#include "daemon/monitor.h"

namespace gl::daemon {

/// Names one attempt at a job, for a callback that may outlive it.
struct JobHandle {
  JobId id = 0;
  uint64_t serial = 0;
};

/// A queued or running job, with what the daemon knows of it only while it runs itself.
struct LiveJob : Job {
  LiveJob(Loop& loop, Job job, uint64_t number)
      : Job(std::move(job)),
        serial(number),
        limit(loop),
        warn(loop),
        kill(loop),
        step(loop),
        recheck(loop) {}

  [[nodiscard]] JobHandle handle() const { return {id, serial}; }

  uint64_t serial;
  std::weak_ptr<Connection> client;

  // While it is queued.
  bool waits = true;      ///< False if it is to be refused unless it can start at once.
  bool placed = true;     ///< False until its process is in its cgroup.
  bool announced = true;  ///< False until it is stored and its client knows of it.
  bool in_line = false;
  bool wants_updates = false;
  int unmet_dependencies = 0;

  std::string last_update;

  Ticket reading = 0;  ///< The reading that it needs before it may start, or end.
  Duration phase_began{};

  // While it runs.
  Watch supervisor_exit;
  Watch member_exit;
  Timer limit;
  Timer warn;
  Timer kill;
  Timer step;     ///< The end of a wait that belongs to the current phase.
  Timer recheck;  ///< Where no event would tell of a change.
  std::vector<ProcessId> known_members;
  std::optional<Duration> empty_since;
  std::optional<Duration> reported_end;  ///< When it ended, if that was while no daemon ran.
  std::string complaint;                 ///< What it was last warned of.
  bool grace_over = false;
  bool tree_known_empty = false;
  bool awaits_done = false;  ///< Its supervisor has reported, and waits to hear the rest.
};

}  // namespace gl::daemon
