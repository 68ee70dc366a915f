#include "store/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <future>

#include "os/files.h"
#include "store/job_row.h"
#include "store/schema.h"

namespace gl::store {
namespace {

constexpr JobId kIdBlock = 1000;

off_t size_of(const std::string& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 ? file.st_size : 0;
}

Result<std::vector<Job>> read_jobs(Statement& query, size_t most = SIZE_MAX) {
  Result<std::vector<Job>> jobs;
  // Read to the end even after a damaged row, which leaves the statement ready for reuse.
  while (!jobs || jobs->size() < most) {
    const auto row = query.next_row();
    if (!row) return pass_on(row);
    if (!*row) break;
    auto job = read_job(query, jobs && !jobs->empty() ? &jobs->back() : nullptr);
    if (!job) jobs = pass_on(job);
    if (jobs) jobs->push_back(std::move(*job));
  }
  return jobs;
}

Result<std::optional<Job>> read_one_job(Statement& query) {
  auto jobs = read_jobs(query);
  if (!jobs) return pass_on(jobs);
  if (jobs->empty()) return std::optional<Job>();
  return std::optional(std::move(jobs->front()));
}

Result<> each_row(Database& database, const std::string& sql,
                  const std::function<void(const Statement&)>& take) {
  auto query = database.prepare(sql);
  if (!query) return pass_on(query);
  for (;;) {
    const auto row = query->next_row();
    if (!row) return pass_on(row);
    if (!*row) return {};
    take(*query);
  }
}

}  // namespace

Result<std::unique_ptr<Store>> Store::open(const std::string& path, const std::string& boot_id,
                                           Duration now) {
  // SQLite would take this for a new database, and delete the log.
  auto database = size_of(path) == 0 && size_of(path + "-wal") > 0
                      ? fail(Code::kStorage, "it is empty or missing, but its -wal file is not")
                      : Database::open(path);
  const bool same_boot = database && database->query_integer(formatted(
                                         "SELECT value = '{}' FROM settings WHERE name = 'boot'",
                                         fingerprint(boot_id))) == 1;
  Result<> ready = database ? migrate(*database, !same_boot) : pass_on(database);
  std::unique_ptr<Store> store;
  if (ready) {
    store.reset(new Store(std::move(*database)));
    ready = store->prepare(path);
  }
  if (ready) ready = store->recover(same_boot, boot_id, now);
  if (ready) return store;
  return fail(Code::kStorage,
              "cannot use the database {}: {}; it is left as it is, so fix or restore it, or "
              "choose another --state-dir",
              path, ready.error().message);
}

Result<> Store::prepare(const std::string& path) {
  if (auto set = database_.execute("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON"); !set)
    return set;
  database_.on_commit(this, [](void* store, sqlite3* /*unused*/, const char* /*name*/, int pages) {
    static_cast<Store*>(store)->checkpoints_.on_commit(pages);
    return 0;
  });
  for (const auto& [statement, sql] :
       {std::pair{&begin_, std::string("BEGIN")},
        {&commit_, "COMMIT"},
        {&save_, save_job_sql()},
        {&find_, select_jobs_sql("id = ?")},
        {&find_by_key_,
         select_jobs_sql(
             "uid = ? AND submit_key = ? AND submit_key != '' AND kind != 'foreground'")},
        {&save_context_, "INSERT OR REPLACE INTO contexts VALUES (?, ?, ?)"},
        {&drop_context_, "DELETE FROM contexts WHERE id = ?"},
        {&save_notice_, "INSERT OR REPLACE INTO notices VALUES (?, ?, ?, ?, ?, ?, ?, ?)"},
        {&save_fact_, "INSERT OR REPLACE INTO facts VALUES (?, ?, ?)"},
        {&drop_fact_, "DELETE FROM facts WHERE topic = ? AND subject = ?"},
        {&drop_notice_, "DELETE FROM notices WHERE id = ?"}}) {
    auto prepared = database_.prepare(sql);
    if (!prepared) return pass_on(prepared);
    *statement = std::move(*prepared);
  }
  auto second = Database::open(path);
  if (!second) return pass_on(second);
  // A connection finds the log only once it has read something.
  if (auto read = second->query_integer("PRAGMA user_version"); !read) return pass_on(read);
  os::Fd log = os::open_file(path + "-wal", O_WRONLY | O_APPEND);
  if (!log) return os::cannot("open", path + "-wal");
  syncer_ = std::make_unique<Syncer>(std::move(*second), std::move(log));
  pad_log();
  return {};
}

Result<> Store::recover(bool same_boot, const std::string& boot_id, Duration now) {
  const auto highest = database_.query_integer("SELECT max(id) FROM jobs");
  if (!highest) return pass_on(highest);
  const auto first_safe = database_.query_integer(formatted(
      "SELECT value FROM settings WHERE name = '{}'", same_boot ? "id_floor" : "id_ceiling"));
  if (!first_safe) return pass_on(first_safe);
  next_id_ = std::max(*highest + 1, *first_safe);
  is_new_ = database_.query_integer("SELECT count(*) FROM settings WHERE name = 'id_ceiling'") == 0;
  if (same_boot) return {};
  // Nothing is written until all that the daemon will load is known to be readable.
  if (auto readable = each_active_job([](Job&& /*job*/) {}); !readable) return readable;

  // The floor keeps a restart during this boot from going back to ids that the last boot gave out.
  return database_.execute(formatted(
      "BEGIN;"
      "UPDATE jobs SET state = 'lost', reason = 'the machine restarted', ended_at_ms = {}"
      "  WHERE ended_at_ms IS NULL AND kind IN ('foreground', 'connection', 'adopted', 'external');"
      // These end as usual, which brings their retries, dependents and notices about.
      "UPDATE jobs SET phase = 'releasing', supervisor_pid = 0, cgroup = '', limit_due_ms = NULL,"
      "  reason = iif(outcome IS NULL, 'the machine restarted', reason),"
      "  outcome = ifnull(outcome, 'lost')"
      "  WHERE ended_at_ms IS NULL AND kind IN ('background', 'reservation') AND state = 'running';"
      "INSERT OR REPLACE INTO settings VALUES ('boot', '{}'), ('id_floor', {});"
      "COMMIT",
      now.count(), fingerprint(boot_id), next_id_));
}

Result<> Store::record_id_ceiling(JobId ceiling) {
  auto recorded = database_.execute(
      formatted("INSERT OR REPLACE INTO settings VALUES ('id_ceiling', {})", ceiling));
  if (recorded) recorded_ceiling_ = ceiling;
  return recorded;
}

Result<JobId> Store::new_id() {
  const bool renew = recorded_ceiling_ - next_id_ < kIdBlock / 2;
  if (renew) {
    if (auto recorded = record_id_ceiling(next_id_ + kIdBlock); !recorded) return pass_on(recorded);
  }
  if (next_id_ >= synced_ceiling_) {
    // Only for the first id after a start, or if the disk is hundreds of jobs behind.
    if (auto synced = syncer_->sync_now(); !synced) return pass_on(synced);
    synced_ceiling_ = recorded_ceiling_;
  } else if (renew) {
    syncer_->sync_soon([this, ceiling = recorded_ceiling_](const Result<>& synced) {
      if (synced) synced_ceiling_ = ceiling;
    });
  }
  return next_id_++;
}

Result<> Store::write(const Batch& batch) {
  for (const auto& [id, job] : batch.jobs) {
    bind_job(save_, job);
    if (auto done = save_.run(); !done) return done;
  }
  for (const auto& [id, context] : batch.contexts) {
    Statement& change = context ? save_context_.bind(id).bind(context->uid).bind(context->content)
                                : drop_context_.bind(id);
    if (auto done = change.run(); !done) return done;
  }
  for (const auto& [id, notice] : batch.notices) {
    Statement& change = (notice ? save_notice_ : drop_notice_).bind(id);
    if (notice) {
      change.bind(notice->job).bind(name_of(notice->kind)).bind(name_of(notice->channel));
      change.bind(notice->attempts)
          .bind(notice->due_at.count())
          .bind(notice->text)
          .bind(notice->uid);
    }
    if (auto done = change.run(); !done) return done;
  }
  for (const auto& [key, value] : batch.facts) {
    Statement& change = (value ? save_fact_ : drop_fact_).bind(key.first).bind(key.second);
    if (value) change.bind(*value);
    if (auto done = change.run(); !done) return done;
  }
  return add_tallies(database_, batch.tallies);
}

Result<> Store::save(const Batch& batch) {
  checkpoints_.before_write(syncer_->checkpoints_are_idle());
  const bool several = batch.size() > 1;
  auto saved = several ? begin_.run() : Result<>();
  if (saved) saved = write(batch);
  if (saved && several) saved = commit_.run();
  if (!saved && several) (void)database_.execute("ROLLBACK");  // SQLite may have done it already.
  checkpoint_if_due();
  return saved;
}

void Store::checkpoint_if_due() {
  const CheckpointPlan::Step step = checkpoints_.after_write();
  if (step == CheckpointPlan::Step::kNow) (void)database_.execute("PRAGMA wal_checkpoint(PASSIVE)");
  if (step == CheckpointPlan::Step::kInBackground) syncer_->checkpoint_soon({.passive = true});
}

Result<std::optional<Job>> Store::find(JobId id) { return read_one_job(find_.bind(id)); }

Result<std::optional<Job>> Store::find_by_key(UserId uid, const std::string& key) {
  return read_one_job(find_by_key_.bind(uid).bind(key));
}

Result<std::vector<Job>> Store::history(const HistoryFilter& filter) {
  auto query = database_.prepare(
      select_jobs_sql("ended_at_ms >= ?1 AND kind != 'sweep' AND (?2 < 0 OR uid = ?2) AND (?3 = '' "
                      "OR instr(?3, state))"
                      " AND (instr(name, ?4) OR instr(command, ?4)) AND (?5 = 0 OR sweep = ?5)"
                      " ORDER BY ended_at_ms DESC, id DESC LIMIT ?6"));
  if (!query) return pass_on(query);
  query->bind(filter.ended_since.count()).bind(filter.uid ? int64_t{*filter.uid} : -1);
  query->bind(join(filter.states, ",", [](JobState state) { return name_of(state); }));
  return read_jobs(query->bind(filter.name).bind(filter.sweep).bind(filter.limit));
}

Result<int64_t> Store::expire(Duration before, int most) {
  checkpoints_.before_write(syncer_->checkpoints_are_idle());
  // The floor keeps the ids of deleted jobs from being given again.
  const auto deleted = database_.execute(
      formatted("INSERT OR REPLACE INTO settings VALUES ('id_floor', {});"
                "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE ended_at_ms < {}"
                "  AND id NOT IN (SELECT job FROM notices) LIMIT {})",
                next_id_, before.count(), most));
  checkpoint_if_due();
  if (!deleted) return pass_on(deleted);
  return database_.query_integer("SELECT changes()");
}

Result<std::map<int64_t, StoredContext>> Store::contexts() {
  std::map<int64_t, StoredContext> all;
  const auto read =
      each_row(database_, "SELECT id, uid, content FROM contexts", [&](const Statement& row) {
        all[row.integer(0)] = {static_cast<UserId>(row.integer(1)), row.text(2)};
      });
  if (!read) return pass_on(read);
  return all;
}

Result<std::vector<Notice>> Store::notices() {
  std::vector<Notice> all;
  const auto read =
      each_row(database_, "SELECT * FROM notices ORDER BY id", [&](const Statement& row) {
        const auto kind = from_name<NoticeKind>(row.text(2));
        const auto channel = from_name<Channel>(row.text(3));
        if (!kind || !channel) return;
        all.push_back({row.integer(0), row.integer(1), *kind, *channel,
                       static_cast<int>(row.integer(4)), Duration(row.integer(5)), row.text(6),
                       static_cast<UserId>(row.integer(7))});
      });
  if (!read) return pass_on(read);
  return all;
}

Result<std::map<std::string, std::string>> Store::facts(std::string_view topic) {
  std::map<std::string, std::string> all;
  const auto read =
      each_row(database_, formatted("SELECT subject, value FROM facts WHERE topic = '{}'", topic),
               [&](const Statement& row) { all[row.text(0)] = row.text(1); });
  if (!read) return pass_on(read);
  return all;
}

Result<> Store::each_active_job(const std::function<void(Job&&)>& take) {
  auto query = database_.prepare(select_jobs_sql("ended_at_ms IS NULL ORDER BY id"));
  if (!query) return pass_on(query);
  constexpr size_t kBatch = 4096;
  const auto read_batch = [&query] { return read_jobs(*query, kBatch); };
  // A long queue's next rows are read on another core meanwhile.
  for (auto next = std::async(std::launch::deferred, read_batch); next.valid();) {
    auto jobs = next.get();
    if (!jobs) return pass_on(jobs);
    if (jobs->size() == kBatch) next = std::async(read_batch);
    for (Job& job : *jobs) take(std::move(job));
  }
  return {};
}

Result<> Store::close() {
  if (auto recorded = record_id_ceiling(next_id_); !recorded) return recorded;
  (void)database_.execute("PRAGMA wal_checkpoint(TRUNCATE)");
  return syncer_->sync_now();
}

}  // namespace gl::store
