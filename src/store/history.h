// The queries that can take long. They use a connection of their own, so any thread may make them.
#pragma once

#include "store/store.h"

namespace gl::store {

struct HistoryFilter {
  std::optional<UserId> uid;
  std::vector<JobState> states;
  std::string name;  ///< Part of the name or command.
  JobId sweep = 0;
  Duration ended_since{};
  int limit = 0;
  std::string agent;
  bool folded = false;  ///< Sweeps stand in place of their tasks.
  bool submitted = false;
  std::vector<JobId> jobs;  ///< Only these, be they sweeps, tasks or other jobs.
};

/// The latest to end come first.
Result<std::vector<Job>> read_history(const std::string& database, const HistoryFilter& filter);

/// The user's jobs and sweeps that were cancelled before they started, and that wait for the
/// success of this one, of its tasks, or of one another. The oldest come first.
Result<std::vector<JobId>> read_cancelled_dependents(const std::string& database, const Job& job);

/// A key has the members of the grouping alone.
Result<Tallies> read_tallies(const std::string& database, int64_t since_s, Grouping by);

}  // namespace gl::store
