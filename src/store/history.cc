#include "store/history.h"

#include "store/job_row.h"
#include "store/tallies.h"

namespace gl::store {

Result<std::vector<Job>> read_history(const std::string& database, const HistoryFilter& filter) {
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  auto query = connection->prepare(
      select_jobs_sql("ended_at_ms >= ?1 AND kind != 'sweep' AND (?2 < 0 OR uid = ?2)"
                      " AND (?3 = '' OR instr(?3, state))"
                      " AND (instr(name, ?4) OR instr(command, ?4)) AND (?5 = 0 OR sweep = ?5)"
                      " ORDER BY ended_at_ms DESC, id DESC LIMIT ?6"));
  if (!query) return pass_on(query);
  query->bind(filter.ended_since.count()).bind(filter.uid ? int64_t{*filter.uid} : -1);
  query->bind(join(filter.states, ",", [](JobState state) { return name_of(state); }));
  return read_jobs(query->bind(filter.name).bind(filter.sweep).bind(filter.limit));
}

Result<Tallies> read_tallies(const std::string& database, int64_t since_s, Grouping by) {
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  return sum_tallies(*connection, since_s, by);
}

}  // namespace gl::store
