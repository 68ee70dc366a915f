#pragma once

#include "daemon/config.h"
#include "daemon/ledger.h"
#include "daemon/monitor.h"
#include "daemon/tenants.h"

namespace gl::daemon {

/// Follows the jobs that have no process left, until the driver has let go of their memory. That
/// takes from milliseconds to seconds, and the GPUs stay theirs meanwhile.
class Releases {
 public:
  Releases(const Config& config, Ledger& ledger, Monitor& monitor, Tenants& tenants,
           std::function<void(LiveJob&)> on_released)
      : config_(config),
        ledger_(ledger),
        monitor_(monitor),
        tenants_(tenants),
        on_released_(std::move(on_released)) {}

  /// As a job starts: notes what is on its GPUs already.
  void note_start(LiveJob& job);

  /// Asks the driver about a job's GPUs, ahead of `add`.
  void look_ahead(LiveJob& job);
  /// Unless it is `urgent`, the driver is asked a moment later, or along with the next request.
  void add(LiveJob& job, bool urgent);
  void remove(JobId id) { jobs_.erase(id); }

  /// After each reading.
  void advance();
  /// For a new request, which should find the GPUs as they are now.
  void hurry();

  /// Whether some job's release began less than this long ago.
  [[nodiscard]] bool any_younger_than(Duration age) const;

 private:
  void advance(LiveJob& job);
  void ask_again(const LiveJob& job, Duration delay);
  [[nodiscard]] Duration patience_with(LiveJob& job, const Gpu& gpu) const;

  const Config& config_;
  Ledger& ledger_;
  Monitor& monitor_;
  Tenants& tenants_;
  std::function<void(LiveJob&)> on_released_;
  std::set<JobId> jobs_;
};

}  // namespace gl::daemon
