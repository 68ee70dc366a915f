#include "store/history.h"

#include <algorithm>

#include "model/sweep_plan.h"
#include "store/job_row.h"
#include "store/tallies.h"

namespace gl::store {

Result<std::vector<Job>> read_history(const std::string& database, const HistoryFilter& filter) {
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  // Jobs that are named, and a sweep's tasks, are found by their ids, which spares a search of the
  // whole history.
  auto query = connection->prepare(select_jobs_sql(formatted(
      "{} AND {}{} AND (?2 < 0 OR uid = ?2) AND (?3 = '' OR instr(?3, state))"
      " AND (instr(name, ?4) OR instr(command, ?4) OR (?4 != '' AND instr(task_params, ?4)))"
      " AND (?7 = '' OR agent = ?7) ORDER BY ended_at_ms DESC, id DESC LIMIT ?6",
      filter.sweep == 0
          ? formatted("{}ended_at_ms >= ?1", filter.jobs.empty() ? "" : "+")
          : formatted("+ended_at_ms >= ?1 AND id > ?5 AND id <= ?5 + {} AND sweep = ?5",
                      kMostTasks),
      !filter.jobs.empty() ? formatted("id IN ({})", comma_list(filter.jobs))
      : filter.folded      ? "sweep = 0"
                           : "kind != 'sweep'",
      filter.submitted ? " AND kind IN ('background', 'sweep')" : "")));
  if (!query) return pass_on(query);
  query->bind(filter.ended_since.count()).bind(filter.uid ? int64_t{*filter.uid} : -1);
  query->bind(join(filter.states, ",", [](JobState state) { return name_of(state); }));
  query->bind(filter.name).bind(filter.sweep).bind(filter.limit).bind(filter.agent);
  return read_jobs(*query);
}

Result<std::vector<JobId>> read_cancelled_dependents(const std::string& database, const Job& job) {
  constexpr size_t kBatch = 256;
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  auto query = connection->prepare(
      select_jobs_sql("id > ? AND uid = ? AND sweep = 0 AND state = 'cancelled'"
                      " AND started_at_ms IS NULL AND after_success != '' ORDER BY id"));
  if (!query) return pass_on(query);
  query->bind(job.id).bind(job.uid);
  std::map<JobId, JobId> spans{{job.id + job.sweep->tasks, job.id}};  // From last id to first.
  const auto is_found = [&spans](JobId id) {
    const auto span = spans.lower_bound(id);
    return span != spans.end() && span->second <= id;
  };
  std::vector<JobId> found;
  for (size_t rows = kBatch; rows == kBatch;) {
    const auto jobs = read_jobs(*query, kBatch);
    if (!jobs) return pass_on(jobs);
    rows = jobs->size();
    // A job is newer than its dependencies, so one pass finds a whole chain.
    for (const Job& later : *jobs) {
      const std::vector<JobId>& after = later.spec->conditions.after;
      if (std::none_of(after.begin(), after.end(), is_found)) continue;
      spans[later.id + later.sweep->tasks] = later.id;
      found.push_back(later.id);
    }
  }
  return found;
}

Result<Tallies> read_tallies(const std::string& database, int64_t since_s, Grouping by) {
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  return sum_tallies(*connection, since_s, by);
}

}  // namespace gl::store
