#include "store/syncer.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "os/clock.h"
#include "os/files.h"

namespace gl::store {

Syncer::Syncer(Database database, os::Fd log)
    : database_(std::move(database)),
      log_(std::move(log)),
      sync_thread_([this] { sync_in_groups(); }),
      checkpoint_thread_([this] { run_checkpoints(); }) {}

Syncer::~Syncer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  sync_wanted_.notify_one();
  checkpoint_wanted_.notify_one();
  sync_thread_.join();
  checkpoint_thread_.join();
}

void Syncer::sync_soon(Done done) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(done));
  }
  sync_wanted_.notify_one();
}

Result<> Syncer::sync_now() {
  if (::fdatasync(log_.get()) == 0) return {};
  return fail(Code::kStorage, "{}", os::error_text());
}

void Syncer::checkpoint_soon(Checkpoint kind) {
  {
    const std::lock_guard lock(mutex_);
    wanted_ = {wanted_.passive || kind.passive, wanted_.truncate || kind.truncate};
  }
  checkpoint_wanted_.notify_one();
}

bool Syncer::checkpoints_are_idle() {
  const std::lock_guard lock(mutex_);
  return !wanted_ && !under_way_;
}

void Syncer::pad_log() {
  constexpr off_t kSize = off_t{4} << 20U;
  const std::lock_guard lock(mutex_);
  struct stat file {};
  struct statvfs disk {};
  if (under_way_.truncate || wanted_.truncate || ::fstat(log_.get(), &file) != 0 ||
      file.st_size >= kSize || ::fstatvfs(log_.get(), &disk) != 0 ||
      disk.f_bavail * disk.f_frsize < 16 * kSize) {
    return;
  }
  // A page at a time, as the kernel would otherwise cache it in large pieces that are synced whole.
  const std::string page(4096, '\0');
  for (off_t size = file.st_size; size < kSize && os::write_all(log_.get(), page);)
    size += std::ssize(page);
}

void Syncer::sync_in_groups() {
  std::unique_lock lock(mutex_);
  for (;;) {
    sync_wanted_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const std::vector<Done> group = std::exchange(waiting_, {});
    lock.unlock();
    const Result<> synced = sync_now();
    for (const Done& done : group) done(synced);
    lock.lock();
  }
}

// A failure leaves the log whole, and a later commit asks again.
void Syncer::run(Checkpoint kind) {
  constexpr Duration kNoticeable = std::chrono::milliseconds(20);
  // While it waited for a long query, it would keep the daemon from writing.
  (void)database_.execute(
      "PRAGMA busy_timeout = 0; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0");

  bool is_copied = false;
  if (kind.passive) {
    const Duration began = os::monotonic_time();
    (void)database_.each_row("PRAGMA wal_checkpoint(PASSIVE)", [&](const Statement& row) {
      is_copied = row.integer(0) == 0 && row.integer(1) == row.integer(2);
    });
    is_slow_ = os::monotonic_time() - began > kNoticeable;
  }
  if (kind.truncate && database_.query_integer("PRAGMA wal_checkpoint(TRUNCATE)") != 0)
    truncation_failed_ = true;
  // The next write starts the log again, and SQLite syncs its new header. Better here than on the
  // loop.
  if (is_slow_ && (is_copied || kind.truncate))
    (void)database_.execute("INSERT OR REPLACE INTO settings VALUES ('log_restart', random())");
}

void Syncer::run_checkpoints() {
  std::unique_lock lock(mutex_);
  for (;;) {
    checkpoint_wanted_.wait(lock, [this] { return stopping_ || wanted_; });
    if (stopping_) return;
    const Checkpoint kind = under_way_ = std::exchange(wanted_, {});
    lock.unlock();
    run(kind);
    lock.lock();
    under_way_ = {};
  }
}

}  // namespace gl::store
