#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "os/fd.h"
#include "store/sqlite.h"

namespace gl::store {

/// Done in this order. Only the second holds up writers, so the first spares them the slow part.
struct Checkpoint {
  bool passive = false;
  bool truncate = false;

  explicit operator bool() const { return passive || truncate; }
};

/// The threads that wait for the disk. A commit only reaches the page cache, which is enough to
/// survive a crash of the daemon; this makes commits survive the machine's, many at a time.
class Syncer {
 public:
  /// Called on another thread.
  using Done = std::function<void(const Result<>&)>;

  /// `database` is a second connection to the file whose write-ahead log is `log`.
  Syncer(Database database, os::Fd log);
  Syncer(const Syncer&) = delete;
  Syncer& operator=(const Syncer&) = delete;
  ~Syncer();

  /// Makes all that has been committed so far durable.
  void sync_soon(Done done);
  Result<> sync_now();

  /// Copies the log into the database, so that it can start again from its beginning.
  void checkpoint_soon(Checkpoint kind);
  /// Whether none is under way or asked for.
  bool checkpoints_are_idle();

  /// Whether the latest passive checkpoint took long enough for a waiting user to notice.
  [[nodiscard]] bool is_slow() const { return is_slow_; }
  /// Whether a reader or a writer has kept a truncation from being done since the last call.
  bool take_failed_truncation() { return truncation_failed_.exchange(false); }

  /// Fills the log out with zeros, which SQLite ignores and writes over. Syncing a file that has
  /// not grown needs no commit of the file system's journal. Only for the thread that writes.
  void pad_log();

 private:
  void sync_in_groups();
  void run_checkpoints();
  void run(Checkpoint kind);

  Database database_;
  os::Fd log_;
  std::mutex mutex_;
  std::condition_variable sync_wanted_;
  std::condition_variable checkpoint_wanted_;
  std::vector<Done> waiting_;
  Checkpoint wanted_;
  Checkpoint under_way_;
  bool stopping_ = false;
  std::atomic<bool> is_slow_ = false;
  std::atomic<bool> truncation_failed_ = false;
  std::thread sync_thread_;
  std::thread
      checkpoint_thread_;  ///< Apart, as a checkpoint would hold up the syncs that jobs wait for.
};

}  // namespace gl::store
