#include "store/history.h"

#include <algorithm>

#include "model/sweep_plan.h"
#include "store/columns.h"
#include "store/job_row.h"
#include "store/tallies.h"

namespace gl::store {
namespace {

constexpr const char* kLatestFirst = " ORDER BY ended_at_ms DESC, id DESC";
constexpr const char* kSearchedColumns =
    "id, state, uid, agent, name, command, task_index, task_params, sweep, preemptible";

// Jobs that are named, and a sweep's tasks, are found by their ids, which spares a search of the
// whole history.
std::string condition_for(const HistoryFilter& filter) {
  return formatted(
      "{} AND {}{} AND (?2 < 0 OR uid = ?2) AND (?3 = '' OR instr(?3, state))"
      " AND (instr(name, ?4) OR instr(command, ?4) OR (?4 != '' AND instr(task_params, ?4)))"
      " AND (?6 = '' OR agent = ?6)",
      filter.sweep == 0
          ? formatted("{}ended_at_ms >= ?1", filter.jobs.empty() ? "" : "+")
          : formatted("+ended_at_ms >= ?1 AND id > ?5 AND id <= ?5 + {} AND sweep = ?5",
                      kMostTasks),
      !filter.jobs.empty()   ? formatted("id IN ({})", comma_list(filter.jobs))
      : !filter.folded       ? "kind != 'sweep'"
      : filter.words.empty() ? "sweep = 0"
                             : "1",
      filter.submitted ? " AND kind IN ('background', 'sweep')" : "");
}

Statement& bind_filter(Statement& query, const HistoryFilter& filter) {
  query.bind(filter.ended_since.count()).bind(filter.uid ? int64_t{*filter.uid} : -1);
  query.bind(join(filter.states, ",", [](JobState state) { return name_of(state); }));
  return query.bind(filter.name).bind(filter.sweep).bind(filter.agent);
}

/// The ids of a page of those that match the filter's words.
Result<std::vector<JobId>> search(Database& database, const HistoryFilter& filter,
                                  const NameOf& name_of) {
  const auto matches = [&](const Statement& row) {
    Task task;
    read_value(row, 6, task.index);
    read_value(row, 7, task.params);
    JobState state{};
    read_value(row, 1, state);
    return filter.words.match({row.integer(0), state, name_of(row.integer(2)), row.text(3),
                               row.text(4), row.text(5), task, false, row.integer(9) != 0});
  };
  std::map<JobId, bool> sweeps{{0, false}};
  auto query = database.prepare(formatted("SELECT {} FROM jobs WHERE {}{}", kSearchedColumns,
                                          condition_for(filter), kLatestFirst));
  if (!query) return pass_on(query);
  Statement& row = bind_filter(*query, filter);
  std::vector<JobId> ids;
  for (size_t found = 0; std::ssize(ids) < filter.limit;) {
    const auto more = row.next_row();
    if (!more) return pass_on(more);
    if (!*more) break;
    const auto known = sweeps.try_emplace(filter.folded ? row.integer(8) : 0);
    bool& sweep_matches = known.first->second;
    if (known.second) {
      const auto read = database.each_row(
          formatted("SELECT {} FROM jobs WHERE id = {}", kSearchedColumns, row.integer(8)),
          [&](const Statement& sweep) { sweep_matches = matches(sweep); });
      if (!read) return pass_on(read);
    }
    const bool stands_alone = !sweep_matches || filter.words.names(row.integer(0));
    if (stands_alone && matches(row) && ++found > filter.skip) ids.push_back(row.integer(0));
  }
  return ids;
}

}  // namespace

Result<std::vector<Job>> read_history(const std::string& database, const HistoryFilter& filter,
                                      const NameOf& name_of) {
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  HistoryFilter page = filter;
  if (!filter.words.empty()) {
    auto ids = search(*connection, filter, name_of);
    if (!ids) return pass_on(ids);
    if (ids->empty()) return std::vector<Job>();
    page = {.limit = filter.limit, .jobs = std::move(*ids)};
  }
  auto query = connection->prepare(
      select_jobs_sql(formatted("{}{} LIMIT ?7 OFFSET ?8", condition_for(page), kLatestFirst)));
  if (!query) return pass_on(query);
  return read_jobs(bind_filter(*query, page).bind(page.limit).bind(page.skip));
}

Result<protocol::Lanes> read_runs(const std::string& database, Duration since, Duration now) {
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  const auto select = [since](const char* table, const char* source) {
    return formatted(
        "SELECT {0}.started_at_ms, {0}.ended_at_ms, {0}.gpus, id, sweep, uid, share, preemptible"
        " FROM {1} WHERE {0}.ended_at_ms >= {2} AND {0}.started_at_ms > 0 AND parent = 0",
        table, source, since.count());
  };
  protocol::Lanes lanes;
  const auto add = [&](const Statement& row) {
    protocol::Span span{.from = Duration(row.integer(0)),
                        .to = Duration(row.integer(1)),
                        .jobs = 1,
                        .job = row.integer(3),
                        .uid = row.integer(5),
                        .shared = row.integer(6) != 0,
                        .preemptible = row.integer(7) != 0};
    if (row.integer(4) != 0) span.sweep = row.integer(4);
    std::vector<GpuNames> gpus;
    read_value(row, 2, gpus);
    for (const GpuNames& gpu : gpus) protocol::append_merged(lanes[gpu.uuid], span, now);
  };
  const auto read =
      connection->each_row(formatted("{} UNION ALL {} ORDER BY 2", select("jobs", "jobs"),
                                     select("attempts", "attempts JOIN jobs ON id = job")),
                           add);
  if (!read) return pass_on(read);
  return lanes;
}

Result<UseSeries> read_use_series(const std::string& database, JobId job) {
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  Result<UseSeries> series;
  const auto read = connection->each_row(
      formatted("SELECT series FROM use_series WHERE job = {}", job),
      [&](const Statement& row) { series = protocol::decode_record<UseSeries>(row.text(0)); });
  if (!read) return pass_on(read);
  return series;
}

Result<std::map<JobId, UseSeries>> read_use_series_of(const std::string& database,
                                                      const std::vector<JobId>& jobs) {
  std::map<JobId, UseSeries> found;
  if (jobs.empty()) return found;
  auto connection = Database::open(database);
  if (!connection) return pass_on(connection);
  const auto read = connection->each_row(
      formatted("SELECT job, series FROM use_series WHERE job IN ({})", comma_list(jobs)),
      [&](const Statement& row) {
        if (auto series = protocol::decode_record<UseSeries>(row.text(1)))
          found[row.integer(0)] = std::move(*series);
      });
  if (!read) return pass_on(read);
  return found;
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
