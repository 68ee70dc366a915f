#include "store/store.h"

#include <fcntl.h>

#include <algorithm>

#include "os/files.h"
#include "store/job_row.h"
#include "store/schema.h"

namespace gl::store {
namespace {

constexpr JobId kIdBlock = 1000;
constexpr int kPagesPerCheckpoint = 1000;
constexpr int kMostLogPages = 20 * kPagesPerCheckpoint;

Result<std::vector<Job>> read_jobs(Statement& query) {
  Result<std::vector<Job>> jobs;
  // Read to the end even after a damaged row, which leaves the statement ready for reuse.
  for (;;) {
    const auto row = query.next_row();
    if (!row) return pass_on(row);
    if (!*row) return jobs;
    auto job = read_job(query);
    if (!job) jobs = pass_on(job);
    if (jobs) jobs->push_back(std::move(*job));
  }
}

}  // namespace

Result<std::unique_ptr<Store>> Store::open(const std::string& path, const std::string& boot_id,
                                           Duration now) {
  auto database = Database::open(path);
  Result<> ready = database ? migrate(*database) : pass_on(database);
  std::unique_ptr<Store> store;
  if (ready) {
    store.reset(new Store(std::move(*database)));
    ready = store->prepare(path);
  }
  if (ready) ready = store->take_up(boot_id, now);
  if (ready) return store;
  return fail(Code::kStorage,
              "cannot use the database {}: {}; mend that, or choose another --state-dir", path,
              ready.error().message);
}

Result<> Store::prepare(const std::string& path) {
  if (auto set = database_.execute("PRAGMA synchronous = NORMAL"); !set) return set;
  database_.on_commit(this, [](void* store, sqlite3* /*unused*/, const char* /*name*/, int pages) {
    static_cast<Store*>(store)->log_pages_ = pages;
    return 0;
  });
  for (const auto& [statement, sql] : {std::pair{&begin_, std::string("BEGIN")},
                                       {&commit_, "COMMIT"},
                                       {&save_, save_job_sql()},
                                       {&find_, select_jobs_sql("id = ?")}}) {
    auto prepared = database_.prepare(sql);
    if (!prepared) return pass_on(prepared);
    *statement = std::move(*prepared);
  }
  auto second = Database::open(path);
  if (!second) return pass_on(second);
  // A connection finds the log only once it has read something.
  if (auto read = second->query_integer("PRAGMA user_version"); !read) return pass_on(read);
  os::Fd log = os::open_file(path + "-wal", O_RDONLY);
  if (!log) return os::cannot("open", path + "-wal");
  syncer_ = std::make_unique<Syncer>(std::move(*second), std::move(log));
  return {};
}

Result<> Store::take_up(const std::string& boot_id, Duration now) {
  const auto same_boot = database_.query_integer(
      formatted("SELECT value = '{}' FROM settings WHERE name = 'boot'", fingerprint(boot_id)));
  if (!same_boot) return pass_on(same_boot);
  const auto highest = database_.query_integer("SELECT max(id) FROM jobs");
  if (!highest) return pass_on(highest);
  const auto first_safe = database_.query_integer(formatted(
      "SELECT value FROM settings WHERE name = '{}'", *same_boot != 0 ? "id_floor" : "id_ceiling"));
  if (!first_safe) return pass_on(first_safe);
  next_id_ = std::max(*highest + 1, *first_safe);
  if (*same_boot != 0) return {};

  // The floor keeps a restart during this boot from going back to ids that the last boot gave out.
  return database_.execute(
      formatted("BEGIN;"
                "UPDATE jobs SET state = 'lost', reason = 'the machine restarted', ended_at_ms = {}"
                "  WHERE ended_at_ms IS NULL;"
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

Result<> Store::save(std::span<const Job* const> jobs) {
  const bool several = jobs.size() > 1;
  auto saved = several ? begin_.run() : Result<>();
  for (const Job* job : jobs) {
    if (!saved) break;
    bind_job(save_, *job);
    saved = save_.run();
  }
  if (saved && several) saved = commit_.run();
  if (!saved && several) (void)database_.execute("ROLLBACK");  // SQLite may have done it already.
  checkpoint_if_due();
  return saved;
}

void Store::checkpoint_if_due() {
  if (log_pages_ < checkpoint_asked_at_) checkpoint_asked_at_ = 0;
  if (log_pages_ > kMostLogPages) {
    // The log restarts only when a checkpoint has caught up, which steady writes can prevent.
    (void)database_.execute("PRAGMA wal_checkpoint(PASSIVE)");
  } else if (log_pages_ - checkpoint_asked_at_ >= kPagesPerCheckpoint) {
    checkpoint_asked_at_ = log_pages_;
    syncer_->checkpoint_soon();
  }
}

Result<std::optional<Job>> Store::find(JobId id) {
  auto jobs = read_jobs(find_.bind(id));
  if (!jobs) return pass_on(jobs);
  if (jobs->empty()) return std::optional<Job>();
  return std::optional(std::move(jobs->front()));
}

Result<std::vector<Job>> Store::active_jobs() {
  auto query = database_.prepare(select_jobs_sql("ended_at_ms IS NULL ORDER BY id"));
  if (!query) return pass_on(query);
  return read_jobs(*query);
}

Result<> Store::close() {
  if (auto recorded = record_id_ceiling(next_id_); !recorded) return recorded;
  return syncer_->sync_now();
}

}  // namespace gl::store
