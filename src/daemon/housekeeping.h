#pragma once

#include "daemon/config.h"
#include "daemon/job_files.h"
#include "daemon/ledger.h"

namespace gl::daemon {

/// Expires old logs and history, keeps logs from filling the disk, and keeps the link to the logs
/// in place.
class Housekeeping {
 public:
  Housekeeping(Loop& loop, const Config& config, Ledger& ledger, const JobFiles& files)
      : config_(config),
        ledger_(ledger),
        files_(files),
        worker_(loop, 1),
        next_round_(loop),
        next_batch_(loop) {}

  void start();

  /// Call each second.
  void watch_disk();

 private:
  void expire_history();
  void expire_logs(Duration age);

  const Config& config_;
  Ledger& ledger_;
  const JobFiles& files_;
  Workers worker_;
  Timer next_round_;
  Timer next_batch_;
  Duration disk_look_due_{};
};

}  // namespace gl::daemon
