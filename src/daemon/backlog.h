#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/lifecycle.h"
#include "daemon/stalled_starts.h"

namespace gl::daemon {

/// Keeps background jobs out of the line until their conditions are met: dependencies, a time to
/// begin, a hold, or a sweep's limit. It also sums a sweep up as its tasks end.
class Backlog {
 public:
  /// `on_ready` is called when a job has joined the line.
  Backlog(Loop& loop, Ledger& ledger, Lifecycle& lifecycle, StalledStarts& stalls,
          Callback on_ready)
      : loop_(loop),
        ledger_(ledger),
        lifecycle_(lifecycle),
        stalls_(stalls),
        on_ready_(std::move(on_ready)),
        begin_(loop) {}

  void recover();
  void admit(LiveJob& job);

  /// A job's next attempt, which keeps its turn within its sweep.
  void requeue(LiveJob& job);

  void set_held(LiveJob& job, bool held);
  /// Puts a queued job in the queue or takes it out, as its conditions now say.
  void consider(LiveJob& job);
  void begin_those_due();

  /// Returns the job's sweep, if this is the first of its tasks to start.
  const Job* on_start(const Job& job);
  void on_end(const Job& job);

  /// The active tasks of a sweep.
  [[nodiscard]] std::vector<JobId> tasks_of(const Job& sweep) const;

  /// What keeps a queued job out of the line.
  [[nodiscard]] std::string obstacle(const LiveJob& job) const;

 private:
  struct Dependent {
    JobId id = 0;
    bool needs_success = false;
  };

  /// Of a sweep with --max-parallel.
  struct Ordering {
    std::set<JobId> taken;  ///< In line or running.
    std::set<JobId> wanted;
  };

  void depend(LiveJob& job, JobId on, bool needs_success);
  void doom(LiveJob& job, JobId dependency, std::string_view how);
  void hand_out_turns(const Job& sweep);
  void count_in_sweep(const Job& task);

  Loop& loop_;
  Ledger& ledger_;
  Lifecycle& lifecycle_;
  StalledStarts& stalls_;
  Callback on_ready_;
  std::map<JobId, std::vector<Dependent>> dependents_;
  std::map<JobId, Ordering> turns_;
  std::set<std::pair<Duration, JobId>> begin_times_;
  Timer begin_;
};

}  // namespace gl::daemon
