#pragma once

#include "daemon/jobs/journal.h"
#include "sched/run_times.h"

namespace gl::daemon {

/// Learns how long jobs run as they end, and keeps that across restarts.
class RunHistory {
 public:
  explicit RunHistory(Journal& journal) : journal_(journal) {}

  Result<> load(store::Store& store);
  void on_change(const JobChange& change);
  /// Call now and then. Saving as each job ends would delay the start of the next job.
  void save();

  [[nodiscard]] const RunTimes& run_times() const { return run_times_; }

 private:
  Journal& journal_;
  RunTimes run_times_;
  std::set<RunTimes::Key> unsaved_;
};

/// Jobs look alike if they have the same owner and size, and the same name or else command. Digits
/// do not count, as they are mostly seeds and rates.
JobClass class_of(const Job& job);

}  // namespace gl::daemon
