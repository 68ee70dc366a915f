#pragma once

#include "daemon/host/job_files.h"
#include "daemon/jobs/journal.h"
#include "daemon/runtime/config.h"
#include "daemon/runtime/loop.h"
#include "daemon/runtime/slicer.h"
#include "store/sqlite_store.h"

namespace gl::daemon {

/// Keeps the state folder small: expires old logs and history, merges old tallies, and keeps logs
/// from filling the disk. It also keeps the link to the logs in place.
class Housekeeping {
 public:
  struct Parts {
    Loop& loop;
    Slicer& slicer;
    const Config& config;
    store::SqliteStore& store;
    const Journal& journal;
    const JobFiles& files;
  };

  explicit Housekeeping(Parts parts)
      : parts_(parts), worker_(parts.loop, 1), next_round_(parts.loop), next_batch_(parts.loop) {}

  /// Cleans up now, and then at intervals.
  void start();
  /// Call each second.
  void tick();

 private:
  void watch_disk();
  void thin_tallies();
  void expire_history();
  void expire_logs(Duration age);

  Parts parts_;
  Workers worker_;
  Timer next_round_;
  Timer next_batch_;
  Duration disk_look_due_{};
  Duration thinned_at_{};
};

}  // namespace gl::daemon
