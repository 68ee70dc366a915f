#include "store/schema.h"

#include <array>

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
    mark INTEGER NOT NULL
  );
  CREATE INDEX active_jobs ON jobs (id) WHERE ended_at_ms IS NULL;
)"});

}  // namespace

Result<> migrate(Database& database) {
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

  // Each change to a job writes a whole page, on the path of every start.
  auto done = database.execute("PRAGMA page_size = 1024; PRAGMA journal_mode = WAL");
  for (auto next = static_cast<size_t>(*version); done && next < kMigrations.size(); ++next) {
    done = database.execute(
        formatted("BEGIN; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
                  kMigrations[next], kApplicationId, next + 1));
  }
  return done;
}

}  // namespace gl::store
