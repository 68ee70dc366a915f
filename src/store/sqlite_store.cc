#include "store/sqlite_store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <future>

#include "model/facts.h"
#include "os/files.h"
#include "store/columns.h"
#include "store/job_row.h"
#include "store/schema.h"
#include "store/tallies.h"

namespace gl::store {
namespace {

constexpr JobId kIdBlock = 1000;

off_t size_of(const std::string& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 ? file.st_size : 0;
}

Result<std::optional<Job>> read_one_job(Statement& query) {
  auto jobs = read_jobs(query);
  if (!jobs) return pass_on(jobs);
  if (jobs->empty()) return std::optional<Job>();
  return std::optional(std::move(jobs->front()));
}

}  // namespace

Result<std::unique_ptr<SqliteStore>> SqliteStore::open(const std::string& path,
                                                       const std::string& boot_id, Moment now) {
  // SQLite would take this for a new database, and delete the log.
  auto database = size_of(path) == 0 && size_of(path + "-wal") > 0
                      ? fail(Code::kStorage, "it is empty or missing, but its -wal file is not")
                      : Database::open(path);
  const bool same_boot = database && database->query_integer(formatted(
                                         "SELECT value = '{}' FROM settings WHERE name = 'boot'",
                                         fingerprint(boot_id))) == 1;
  Result<> ready = database ? check_database(*database, !same_boot) : pass_on(database);
  std::unique_ptr<SqliteStore> store;
  if (ready) {
    store.reset(new SqliteStore(std::move(*database)));
    ready = store->upgrade(same_boot, boot_id, now);
  }
  if (ready) ready = store->prepare(path);
  if (ready) return store;
  return fail(Code::kStorage,
              "cannot use the database {}: {}; it is left as it is, so fix or restore it, or "
              "choose another --state-dir",
              path, ready.error().message);
}

Result<> SqliteStore::prepare(const std::string& path) {
  database_.on_commit(this, [](void* store, sqlite3* /*unused*/, const char* /*name*/, int pages) {
    static_cast<SqliteStore*>(store)->checkpoints_.on_commit(pages);
    return 0;
  });
  for (const auto& [statement, sql] :
       {std::pair{&begin_, std::string("BEGIN")},
        {&commit_, "COMMIT"},
        {&save_, save_job_sql()},
        {&save_attempt_, "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?)"},
        {&save_use_, "INSERT OR REPLACE INTO use_series VALUES (?, ?)"},
        {&find_state_, "SELECT state FROM jobs WHERE id = ?"},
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
  // On a full disk, a commit that fits the log but not its index would keep the next daemon from
  // starting.
  database_.reserve_log_index(size_of(path + "-wal"));
  auto second = Database::open(path);
  if (!second) return pass_on(second);
  // A connection finds the log only once it has read something.
  if (auto read = second->query_integer("PRAGMA user_version"); !read) return pass_on(read);
  os::Fd log = os::open_file(path + "-wal", O_WRONLY | O_APPEND);
  if (!log) return os::cannot("open", path + "-wal");
  syncer_ = std::make_unique<Syncer>(std::move(*second), std::move(log));
  syncer_->pad_log();
  return {};
}

// One transaction, so that a database with a job that cannot be read is left as it was.
Result<> SqliteStore::upgrade(bool same_boot, const std::string& boot_id, Moment now) {
  const auto version = database_.query_integer("PRAGMA user_version");
  auto done = database_.execute("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; BEGIN");
  if (done) done = migrate(database_, now);
  if (done && (!same_boot || version != database_.query_integer("PRAGMA user_version").value_or(0)))
    done = each_active_job([](Job&& /*job*/) {});
  if (done) done = find_next_id(same_boot);
  if (done && !same_boot) {
    // The floor keeps a restart during this boot from going back to ids that the last boot gave
    // out.
    done = database_.execute(formatted(
        "INSERT OR REPLACE INTO settings VALUES ('boot', '{}'), ('id_floor', {});"
        "INSERT OR REPLACE INTO facts VALUES ('{}', '{}', '{{}}');"
        "DELETE FROM facts WHERE topic = '{}'",
        fingerprint(boot_id), next_id_, Reboot::kTopic, Reboot::kSubject, MeterReading::kTopic));
  }
  if (done) return database_.execute("COMMIT");
  (void)database_.execute("ROLLBACK");
  return done;
}

// ---- Ids

Result<> SqliteStore::find_next_id(bool same_boot) {
  // The last row may be a sweep, or a task of one, whose other tasks have no rows yet.
  const auto highest = database_.query_integer(
      "SELECT max(last.id + last.tasks, ifnull(sweep.id + sweep.tasks, 0))"
      " FROM (SELECT id, tasks, sweep FROM jobs ORDER BY id DESC LIMIT 1) AS last"
      " LEFT JOIN jobs AS sweep ON sweep.id = last.sweep");
  if (!highest) return pass_on(highest);
  const auto first_safe = database_.query_integer(formatted(
      "SELECT value FROM settings WHERE name = '{}'", same_boot ? "id_floor" : "id_ceiling"));
  if (!first_safe) return pass_on(first_safe);
  next_id_ = std::max(*highest + 1, *first_safe);
  is_new_ = database_.query_integer("SELECT count(*) FROM settings WHERE name = 'id_ceiling'") == 0;
  return {};
}

Result<> SqliteStore::record_id_ceiling(JobId ceiling) {
  auto recorded = database_.execute(
      formatted("INSERT OR REPLACE INTO settings VALUES ('id_ceiling', {})", ceiling));
  if (recorded) recorded_ceiling_ = ceiling;
  return recorded;
}

// A sweep leaves enough for the single jobs that come while the next block is being synced.
bool SqliteStore::has_ids(size_t count) const {
  return next_id_ + static_cast<JobId>(count) + (count > 1 ? kIdBlock / 4 : 0) <= synced_ceiling_;
}

void SqliteStore::reserve_ids(size_t count, Done done) {
  const JobId ceiling =
      std::max(recorded_ceiling_, next_id_ + static_cast<JobId>(count) + kIdBlock);
  if (const auto recorded = record_id_ceiling(ceiling); !recorded) return done(recorded);
  syncer_->sync_soon([this, ceiling, done = std::move(done)](const Result<>& synced) {
    if (synced) synced_ceiling_ = ceiling;
    done(synced);
  });
}

std::optional<JobId> SqliteStore::take_ids(size_t count) {
  if (!has_ids(count)) return std::nullopt;
  const JobId first = std::exchange(next_id_, next_id_ + static_cast<JobId>(count));
  if (recorded_ceiling_ - next_id_ < kIdBlock / 2)
    reserve_ids(0, [](const Result<>& /*synced*/) {});
  return first;
}

// ---- Writing

template <typename Value>
Result<> SqliteStore::write_once(const char* table, JobId id, const Value& value) {
  if (value.empty()) return {};
  const auto stored =
      database_.query_integer(formatted("SELECT count(*) FROM {} WHERE job = {}", table, id));
  if (stored == 1) return {};
  auto insert = stored ? database_.prepare(formatted("INSERT INTO {} VALUES (?, ?)", table))
                       : pass_on(stored);
  if (!insert) return pass_on(insert);
  bind_value(insert->bind(id), value);
  return insert->run();
}

Result<> SqliteStore::write(const Batch& batch) {
  for (const auto& [id, job] : batch.jobs) {
    bind_job(save_, job);
    auto done = save_.run();
    if (done) done = write_once("sweep_lines", id, job.spec->plan.commands);
    if (done) done = write_once("batch_scripts", id, job.spec->script.batch.text);
    if (!done) return done;
  }
  for (const auto& [id, attempt] : batch.attempts) {
    bind_attempt(save_attempt_.bind(id), attempt);
    if (auto done = save_attempt_.run(); !done) return done;
  }
  for (const auto& [id, series] : batch.use_series) {
    const std::string text = protocol::encode_record(series);
    if (auto done = save_use_.bind(id).bind(text).run(); !done) return done;
  }
  for (const auto& [id, context] : batch.contexts) {
    purge_is_due_ = purge_is_due_ || !context;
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

Result<> SqliteStore::save(const Batch& batch) {
  checkpoints_.before_write(syncer_->checkpoints_are_idle());
  wrote_lately_ = true;
  // A sweep may take two statements.
  const bool several =
      batch.size() > 1 || (!batch.jobs.empty() && batch.jobs.begin()->second.is_sweep());
  auto saved = several ? begin_.run() : Result<>();
  if (saved) saved = write(batch);
  if (saved && several) saved = commit_.run();
  if (!saved && several) (void)database_.execute("ROLLBACK");  // SQLite may have done it already.
  checkpoint_if_due();
  return saved;
}

void SqliteStore::checkpoint_if_due() {
  const CheckpointPlan::Step step = checkpoints_.after_write(syncer_->is_slow());
  if (step == CheckpointPlan::Step::kNow) (void)database_.execute("PRAGMA wal_checkpoint(PASSIVE)");
  if (step == CheckpointPlan::Step::kInBackground) syncer_->checkpoint_soon({.passive = true});
}

bool SqliteStore::tidy() {
  purge_is_due_ = syncer_->take_failed_truncation() || purge_is_due_;
  const bool purges = !std::exchange(wrote_lately_, false) && std::exchange(purge_is_due_, false);
  if (purges) syncer_->checkpoint_soon({.passive = checkpoints_.begin_extra(), .truncate = true});
  syncer_->pad_log();
  return purges;
}

Result<> SqliteStore::thin(int64_t from_s, int64_t to_s, int64_t period_s) {
  return thin_tallies(database_, from_s, to_s, period_s);
}

// ---- Reading

Result<std::optional<JobState>> SqliteStore::state_of(JobId id) {
  find_state_.bind(id);
  std::optional<JobState> state;
  for (;;) {
    const auto row = find_state_.next_row();
    if (!row) return pass_on(row);
    if (!*row) return state;
    state = from_name<JobState>(find_state_.text(0));
  }
}

Result<std::vector<PastAttempt>> SqliteStore::attempts_of(JobId id) {
  std::vector<PastAttempt> all;
  const auto read =
      database_.each_row(formatted("SELECT * FROM attempts WHERE job = {} ORDER BY number", id),
                         [&](const Statement& row) { all.push_back(read_attempt(row)); });
  if (!read) return pass_on(read);
  return all;
}

Result<std::set<JobId>> SqliteStore::stored_ids(JobId first, JobId last) {
  std::set<JobId> all;
  const auto read =
      database_.each_row(formatted("SELECT id FROM jobs WHERE id BETWEEN {} AND {}", first, last),
                         [&](const Statement& row) { all.insert(all.end(), row.integer(0)); });
  if (!read) return pass_on(read);
  return all;
}

Result<std::optional<Job>> SqliteStore::find(JobId id) { return read_one_job(find_.bind(id)); }

Result<std::optional<Job>> SqliteStore::find_by_key(UserId uid, const std::string& key) {
  return read_one_job(find_by_key_.bind(uid).bind(key));
}

Result<int64_t> SqliteStore::expire(Duration before, int most) {
  checkpoints_.before_write(syncer_->checkpoints_are_idle());
  // The floor keeps the ids of deleted jobs from being given again. The tasks of an active sweep
  // stay, as one with no row would be taken to be queued.
  const auto deleted = database_.execute(
      formatted("INSERT OR REPLACE INTO settings VALUES ('id_floor', {});"
                "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs AS old WHERE ended_at_ms < {}"
                "  AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = old.sweep AND ended_at_ms IS NULL)"
                "  AND id NOT IN (SELECT job FROM notices) LIMIT {})",
                next_id_, before.count(), most));
  checkpoint_if_due();
  if (!deleted) return pass_on(deleted);
  return database_.query_integer("SELECT changes()");
}

Result<std::map<int64_t, StoredContext>> SqliteStore::contexts() {
  std::map<int64_t, StoredContext> all;
  const auto read =
      database_.each_row("SELECT id, uid, content FROM contexts", [&](const Statement& row) {
        all[row.integer(0)] = {static_cast<UserId>(row.integer(1)), row.text(2)};
      });
  if (!read) return pass_on(read);
  return all;
}

Result<std::vector<Notice>> SqliteStore::notices() {
  std::vector<Notice> all;
  const auto read =
      database_.each_row("SELECT * FROM notices ORDER BY id", [&](const Statement& row) {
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

Result<std::map<std::string, std::string>> SqliteStore::facts(std::string_view topic) {
  std::map<std::string, std::string> all;
  const auto read =
      database_.each_row(formatted("SELECT subject, value FROM facts WHERE topic = '{}'", topic),
                         [&](const Statement& row) { all[row.text(0)] = row.text(1); });
  if (!read) return pass_on(read);
  return all;
}

Result<> SqliteStore::each_active_job(const std::function<void(Job&&)>& take) {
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

Result<> SqliteStore::close() {
  if (auto recorded = record_id_ceiling(next_id_); !recorded) return recorded;
  (void)database_.execute("PRAGMA wal_checkpoint(TRUNCATE)");
  return syncer_->sync_now();
}

}  // namespace gl::store
