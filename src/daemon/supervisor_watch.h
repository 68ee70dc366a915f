#pragma once

#include "daemon/launcher.h"
#include "daemon/lifecycle.h"
#include "daemon/stalled_starts.h"

namespace gl::daemon {

/// Gets GPUs back from background jobs whose launcher or supervisor is stopped, or is stuck on a
/// file system. A job that has not run goes back to the queue with all of its attempts.
class SupervisorWatch {
 public:
  SupervisorWatch(Ledger& ledger, Lifecycle& lifecycle, Launcher& launcher,
                  const StalledStarts& stalls);

  /// Call each second.
  void check();

 private:
  void check_launcher(LiveJob& job);
  void check_start(LiveJob& job);
  void check_end(LiveJob& job, bool stopped);
  [[nodiscard]] Duration time_since_start(const Job& job) const;

  Ledger& ledger_;
  Lifecycle& lifecycle_;
  Launcher& launcher_;
  const StalledStarts& stalls_;
  Duration awake_since_;
};

}  // namespace gl::daemon
