#include "store/tallies.h"

namespace gl::store {
namespace {

// SQLite before 3.35, as RHEL 9 has, needs the columns of the conflict to be named.
constexpr const char* kOrAdd =
    " ON CONFLICT (start_s, uid, agent, gpu, first_card)"
    " DO UPDATE SET held_ms = held_ms + excluded.held_ms,"
    " busy_ms = busy_ms + excluded.busy_ms, jobs = jobs + excluded.jobs,"
    " failures = failures + excluded.failures, wait_ms = wait_ms + excluded.wait_ms";

}  // namespace

Result<> add_tallies(Database& database, const Tallies& tallies) {
  if (tallies.empty()) return {};
  auto insert =
      database.prepare(formatted("INSERT INTO tallies VALUES (?,?,?,?,?,?,?,?,?,?){}", kOrAdd));
  if (!insert) return pass_on(insert);
  for (const auto& [key, tally] : tallies) {
    insert->bind(key.start_s)
        .bind(key.uid)
        .bind(key.agent)
        .bind(key.gpu)
        .bind(key.first_gpu ? 1 : 0);
    insert->bind(tally.held_ms)
        .bind(tally.busy_ms)
        .bind(tally.jobs)
        .bind(tally.failures)
        .bind(tally.wait_ms);
    if (auto done = insert->run(); !done) return done;
  }
  return {};
}

Result<Tallies> sum_tallies(Database& database, int64_t since_s, Grouping by) {
  // Summed here, as GROUP BY would first sort every row.
  auto query = database.prepare("SELECT * FROM tallies WHERE start_s >= ?");
  if (!query) return pass_on(query);
  Statement& row = query->bind(since_s);
  Tallies sums;
  for (;;) {
    const auto more = row.next_row();
    if (!more) return pass_on(more);
    if (!*more) return sums;
    const bool by_owner = by == Grouping::kUser || by == Grouping::kAgent;
    Tally& sum =
        sums[{by == Grouping::kTime ? row.integer(0) : 0,
              by_owner ? static_cast<UserId>(row.integer(1)) : 0,
              by == Grouping::kAgent ? row.text(2) : "", by == Grouping::kGpu ? row.text(3) : ""}];
    sum.held_ms += row.integer(5);
    sum.busy_ms += row.integer(6);
    if (by != Grouping::kGpu && row.integer(4) == 0) continue;
    sum.jobs += row.integer(7);
    sum.failures += row.integer(8);
    sum.wait_ms += row.integer(9);
  }
}

Result<> thin_tallies(Database& database, int64_t from_s, int64_t to_s, int64_t period_s) {
  const std::string finer =
      formatted("start_s >= {} AND start_s < {} AND start_s % {} != 0", from_s, to_s, period_s);
  auto done = database.execute(formatted(
      "BEGIN; INSERT INTO tallies SELECT start_s - start_s % {0}, uid, agent, gpu, first_card,"
      " held_ms, busy_ms, jobs, failures, wait_ms FROM tallies WHERE {1}{2};"
      " DELETE FROM tallies WHERE {1}; COMMIT",
      period_s, finer, kOrAdd));
  if (!done) (void)database.execute("ROLLBACK");
  return done;
}

}  // namespace gl::store
