#pragma once

#include <map>
#include <memory>
#include <set>

#include "core/scheduler.h"
#include "daemon/connection.h"
#include "daemon/monitor.h"
#include "store/store.h"

namespace gl::daemon {

/// A queued or running job, with what the daemon knows of it only while it runs itself.
struct LiveJob : Job {
  LiveJob(Loop& loop, Job job)
      : Job(std::move(job)), limit(loop), kill(loop), step(loop), recheck(loop) {}

  std::weak_ptr<Connection> client;

  // While it is queued.
  bool waits = true;      ///< False if it is to be refused unless it can start at once.
  bool placed = true;     ///< False until its process is in its cgroup.
  bool announced = true;  ///< False until it is stored and its client knows of it.
  bool suspended = false;
  bool wants_updates = false;
  Decision decision;
  int place = 0;
  std::string last_update;

  Ticket reading = 0;  ///< The reading that it needs before it may start, or end.
  Duration phase_began{};

  // While it runs.
  Watch supervisor_exit;
  Watch member_exit;
  Timer limit;
  Timer kill;
  Timer step;     ///< The end of a wait that belongs to the current phase.
  Timer recheck;  ///< Where no event would tell of a change.
  std::vector<ProcessId> known_members;
  bool grace_over = false;
  bool tree_known_empty = false;
  bool awaits_done = false;  ///< Its supervisor has reported, and waits to hear the rest.
};

/// The active jobs, and their way to disk.
class Ledger {
 public:
  Ledger(Loop& loop, std::unique_ptr<store::Store> store)
      : loop_(loop), store_(std::move(store)), flush_(loop) {}

  /// In the order of their arrival.
  std::map<JobId, LiveJob>& jobs() { return jobs_; }
  LiveJob* find(JobId id);

  /// The jobs that run inside this one.
  std::vector<JobId> children_of(JobId id);

  /// An active or ended job.
  Result<Job> recall(JobId id);

  Result<JobId> new_id();
  LiveJob& add(Job&& job);
  Result<> load();

  /// Stores the job before anyone is told what has happened to it. If that fails, the change is
  /// still kept, and tried again.
  Result<> save(const Job& job);

  /// For a change that a crash may lose. It goes with the next write.
  void save_later(const Job& job);
  Result<> flush();

  /// Calls back, from the loop, once the next write has been tried.
  void after_flush(Callback callback) { after_flush_.push_back(std::move(callback)); }
  [[nodiscard]] bool is_flush_awaited() const { return !after_flush_.empty(); }

  /// Takes the job out. It lives on until the result is dropped.
  std::shared_ptr<const LiveJob> remove(JobId id);
  Result<> close();

 private:
  Loop& loop_;
  std::unique_ptr<store::Store> store_;
  std::map<JobId, LiveJob> jobs_;
  std::set<std::pair<JobId, JobId>> parents_and_children_;
  std::map<JobId, Job> unsaved_;
  std::vector<Callback> after_flush_;
  Timer flush_;
  bool failing_ = false;
};

}  // namespace gl::daemon
