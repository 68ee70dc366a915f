#include "store/schema.h"

#include <array>
#include <set>

#include "store/job_row.h"
#include "store/upgrade_from_1.h"

namespace gl::store {
namespace {

constexpr int64_t kApplicationId = 0x4750554c;  // "GPUL"

// Entry n takes a database from version n to n + 1. A released entry is never edited.
constexpr auto kMigrations = std::to_array<const char*>({R"(
  CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
  CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    parent INTEGER NOT NULL,
    kind TEXT NOT NULL,
    uid INTEGER NOT NULL,
    name TEXT NOT NULL,
    command TEXT NOT NULL,
    count INTEGER NOT NULL,
    ids TEXT NOT NULL,
    within TEXT NOT NULL,
    memory_bytes INTEGER NOT NULL,
    share INTEGER NOT NULL,
    model TEXT NOT NULL,
    mig TEXT NOT NULL,
    agent TEXT NOT NULL,
    priority INTEGER NOT NULL,
    promoted INTEGER NOT NULL,
    time_limit_ms INTEGER,
    leftovers TEXT NOT NULL,
    state TEXT NOT NULL,
    phase TEXT NOT NULL,
    outcome TEXT,
    exit_code INTEGER,
    reason TEXT NOT NULL,
    gpus TEXT NOT NULL,
    port INTEGER NOT NULL,
    fenced INTEGER NOT NULL,
    submitted_at_ms INTEGER NOT NULL,
    started_at_ms INTEGER,
    ended_at_ms INTEGER,
    limit_due_ms INTEGER,
    kill_due_ms INTEGER,
    supervisor_pid INTEGER NOT NULL,
    supervisor_start INTEGER NOT NULL,
    process_pid INTEGER NOT NULL,
    process_start INTEGER NOT NULL,
    cgroup TEXT NOT NULL,
    mark INTEGER NOT NULL,
    guests TEXT NOT NULL,
    warn_signal INTEGER NOT NULL,
    warn_before_ms INTEGER NOT NULL,
    put_back INTEGER NOT NULL,
    killed INTEGER NOT NULL,
    warned INTEGER NOT NULL,
    limit_notified INTEGER NOT NULL,
    peak_memory_bytes INTEGER,
    utilization_sum INTEGER NOT NULL,
    utilization_samples INTEGER NOT NULL,
    arguments TEXT NOT NULL,
    shell INTEGER NOT NULL,
    variables TEXT NOT NULL,
    directory TEXT NOT NULL,
    output TEXT NOT NULL,
    output_path TEXT NOT NULL,
    interactive INTEGER NOT NULL,
    after_success TEXT NOT NULL,
    after_any TEXT NOT NULL,
    begin_at_ms INTEGER,
    held INTEGER NOT NULL,
    context INTEGER NOT NULL,
    submit_key TEXT NOT NULL,
    email TEXT NOT NULL,
    retries INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    sweep INTEGER NOT NULL,
    task_index INTEGER,
    task_params TEXT NOT NULL,
    plan_array TEXT NOT NULL,
    plan_params TEXT NOT NULL,
    max_parallel INTEGER NOT NULL,
    tasks INTEGER NOT NULL,
    tasks_ended INTEGER NOT NULL,
    tasks_succeeded INTEGER NOT NULL,
    first_failure INTEGER NOT NULL
  );
  CREATE INDEX jobs_by_end ON jobs (ended_at_ms);
  CREATE INDEX jobs_by_key ON jobs (uid, submit_key) WHERE submit_key != '';
  CREATE TABLE contexts (id INTEGER PRIMARY KEY, uid INTEGER NOT NULL, content TEXT NOT NULL);
  CREATE TABLE notices (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    occasion TEXT NOT NULL,
    channel TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    due_at_ms INTEGER NOT NULL,
    text TEXT NOT NULL,
    uid INTEGER NOT NULL
  );
  CREATE TABLE tallies (
    start_s INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    agent TEXT NOT NULL,
    gpu TEXT NOT NULL,
    first_card INTEGER NOT NULL,
    held_ms INTEGER NOT NULL,
    busy_ms INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    wait_ms INTEGER NOT NULL,
    PRIMARY KEY (start_s, uid, agent, gpu, first_card)
  ) WITHOUT ROWID;
  CREATE TABLE facts (
    topic TEXT NOT NULL,
    subject TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (topic, subject)
  ) WITHOUT ROWID;
)",
                                                         R"(
  ALTER TABLE jobs ADD COLUMN started_steady_ms INTEGER;
  ALTER TABLE jobs ADD COLUMN implicit_tasks INTEGER;
  ALTER TABLE jobs ADD COLUMN owes_sigterm INTEGER;
  ALTER TABLE jobs ADD COLUMN default_limit INTEGER;
  ALTER TABLE jobs ADD COLUMN preemptions INTEGER;
  ALTER TABLE jobs ADD COLUMN requeues INTEGER;
  ALTER TABLE jobs ADD COLUMN behind INTEGER;
  ALTER TABLE jobs ADD COLUMN requeued_at_ms INTEGER;
  ALTER TABLE jobs ADD COLUMN booked_gpus TEXT;
  ALTER TABLE jobs ADD COLUMN was_used INTEGER;
  ALTER TABLE jobs ADD COLUMN preempted INTEGER;
  ALTER TABLE jobs ADD COLUMN signalled_at_ms INTEGER;
  ALTER TABLE jobs ADD COLUMN outer_due_ms INTEGER;
  ALTER TABLE jobs ADD COLUMN requeue INTEGER;
  ALTER TABLE jobs ADD COLUMN preemptible INTEGER;
  ALTER TABLE jobs ADD COLUMN reservation TEXT;
  CREATE TABLE attempts (
    job INTEGER NOT NULL,
    number INTEGER NOT NULL,
    state TEXT NOT NULL,
    exit_code INTEGER,
    reason TEXT NOT NULL,
    gpus TEXT NOT NULL,
    started_at_ms INTEGER NOT NULL,
    ended_at_ms INTEGER NOT NULL,
    PRIMARY KEY (job, number)
  ) WITHOUT ROWID;
  CREATE TRIGGER expire_attempts AFTER DELETE ON jobs BEGIN
    DELETE FROM attempts WHERE job = old.id;
  END;
)",
                                                         R"(
  CREATE TABLE sweep_lines (job INTEGER PRIMARY KEY, lines TEXT NOT NULL);
  CREATE TRIGGER expire_sweep_lines AFTER DELETE ON jobs WHEN old.kind = 'sweep' BEGIN
    DELETE FROM sweep_lines WHERE job = old.id;
  END;
)",
                                                         R"(
  CREATE TABLE batch_scripts (job INTEGER PRIMARY KEY, script TEXT NOT NULL);
  CREATE TRIGGER expire_batch_scripts AFTER DELETE ON jobs BEGIN
    DELETE FROM batch_scripts WHERE job = old.id;
  END;
)",
                                                         R"(
  CREATE INDEX attempts_by_end ON attempts (ended_at_ms);
  CREATE TABLE use_series (job INTEGER PRIMARY KEY, series TEXT NOT NULL);
  CREATE TRIGGER expire_use_series AFTER DELETE ON jobs BEGIN
    DELETE FROM use_series WHERE job = old.id;
  END;
)"});

/// A field that is new in a job's request needs no migration. Its column is NULL in earlier rows,
/// which reads as the field's default.
Result<> add_missing_columns(Database& database) {
  std::set<std::string> present;
  auto done = database.each_row("SELECT name FROM pragma_table_info('jobs')",
                                [&](const Statement& row) { present.insert(row.text(0)); });
  for (const std::string& column : job_columns()) {
    if (done && !present.contains(column))
      done = database.execute(formatted("ALTER TABLE jobs ADD COLUMN [{}]", column));
  }
  return done;
}

/// Reading a large file whole would hold up a restart, which reads every active job anyway.
Result<> check_pages(Database& database, bool however_large) {
  constexpr int64_t kMostPages = 16'384;
  const auto pages = database.query_integer("PRAGMA page_count");
  const auto whole =
      pages && (however_large || *pages <= kMostPages)
          ? database.query_integer("SELECT quick_check = 'ok' FROM pragma_quick_check LIMIT 1")
          : pages;
  if (!whole) return pass_on(whole);
  if (*pages > 0 && *whole == 0) return fail(Code::kStorage, "it is damaged");
  return {};
}

}  // namespace

Result<> check_database(Database& database, bool after_reboot) {
  const auto application = database.query_integer("PRAGMA application_id");
  if (!application) return pass_on(application);
  const auto version = database.query_integer("PRAGMA user_version");
  if (!version) return pass_on(version);
  const auto tables = database.query_integer("SELECT count(*) FROM sqlite_master");
  if (!tables) return pass_on(tables);
  if (*version < 0 || (*tables > 0 && *application != kApplicationId)) {
    return fail(Code::kStorage, "it is another program's database");
  }
  if (*version > std::ssize(kMigrations)) {
    return fail(Code::kStorage,
                "a newer gpu-lease wrote it (schema {}, and this one reads up to {})", *version,
                kMigrations.size());
  }

  if (auto checked = check_pages(database, after_reboot); !checked) return checked;
  // Each change to a job writes a whole page, on the path of every start.
  return database.execute("PRAGMA page_size = 1024; PRAGMA journal_mode = WAL");
}

Result<> migrate(Database& database, Moment now) {
  const auto version = database.query_integer("PRAGMA user_version");
  if (!version) return pass_on(version);
  Result<> done;
  for (auto next = static_cast<size_t>(*version); done && next < kMigrations.size(); ++next) {
    done = database.execute(formatted("{} PRAGMA application_id = {}; PRAGMA user_version = {}",
                                      kMigrations[next], kApplicationId, next + 1));
    if (done && next == 1) done = upgrade_from_1(database, now);
  }
  return done ? add_missing_columns(database) : done;
}

}  // namespace gl::store
