#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "os/fd.h"
#include "store/sqlite.h"

namespace gl::store {

/// The thread that waits for the disk. A commit only reaches the page cache, which is enough to
/// survive a crash of the daemon; this makes commits survive the machine's, many at a time.
class Syncer {
 public:
  /// Called on the syncer's thread.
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
  void checkpoint_soon();

 private:
  void work();

  Database database_;
  os::Fd log_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Done> waiting_;
  bool checkpoint_wanted_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace gl::store
