#pragma once

#include "daemon/dispatcher.h"
#include "daemon/watch_parts.h"

namespace gl::daemon {

/// Knows how long leased GPUs have been idle, and takes them back if the policy says so.
class IdleWatch {
 public:
  IdleWatch(WatchParts parts, Dispatcher& dispatcher) : parts_(parts), dispatcher_(dispatcher) {}

  /// After a reading with utilisation.
  void check();
  /// Nothing unless the GPU is leased and idle.
  [[nodiscard]] std::optional<Duration> idle_time(const Gpu& gpu) const;

 private:
  /// On the monotonic clock.
  struct Record {
    uint64_t serial = 0;

    std::map<std::string, Duration> last_busy;  ///< By GPU.
    std::optional<Duration> warned_at;
  };

  [[nodiscard]] bool is_busy(const Job& job, const Gpu& gpu) const;
  /// A waiter that could use one of the job's GPUs, and could start if all idle jobs went; or 0.
  [[nodiscard]] JobId wanted_by(const Job& job, const Prospects& prospects,
                                const std::map<JobId, Duration>& idlers) const;
  void reclaim(const std::map<JobId, Duration>& idlers);

  WatchParts parts_;
  Dispatcher& dispatcher_;
  std::map<JobId, Record> records_;
  Duration checked_at_{};
};

}  // namespace gl::daemon
