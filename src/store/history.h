// The queries that can take long. They use a connection of their own, so any thread may make them.
#pragma once

#include "protocol/search_words.h"
#include "protocol/spans.h"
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
  protocol::SearchWords words;
  size_t skip = 0;
};

/// The latest to end come first. `name_of` is needed if the filter has words.
Result<std::vector<Job>> read_history(const std::string& database, const HistoryFilter& filter,
                                      const NameOf& name_of = {});

/// The attempts that held GPUs of the machine and ended since then, merged for drawing.
Result<protocol::Lanes> read_runs(const std::string& database, Duration since, Duration now);

/// It has no GPUs if none is stored.
Result<UseSeries> read_use_series(const std::string& database, JobId job);
/// The series of several jobs. A job whose series is missing or damaged is left out.
Result<std::map<JobId, UseSeries>> read_use_series_of(const std::string& database,
                                                      const std::vector<JobId>& jobs);

/// The user's jobs and sweeps that were cancelled before they started, and that wait for the
/// success of this one, of its tasks, or of one another. The oldest come first.
Result<std::vector<JobId>> read_cancelled_dependents(const std::string& database, const Job& job);

/// Each key of the result has only the members that `by` groups on.
Result<Tallies> read_tallies(const std::string& database, int64_t since_s, Grouping by);

}  // namespace gl::store
