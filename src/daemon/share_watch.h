#pragma once

#include "daemon/watch_parts.h"

namespace gl::daemon {

/// Warns a sharing job that uses more than it booked, and stops one that keeps another from its
/// booking.
class ShareWatch {
 public:
  explicit ShareWatch(WatchParts parts) : parts_(parts) {}

  /// After a reading.
  void check();

 private:
  struct Overrun {
    int gpu_index = 0;
    Bytes used = 0;
    bool squeezes = false;
  };
  struct Record {
    Duration last_seen{};
    std::optional<Duration> squeezing_since;
  };

  void find_overruns(const Gpu& gpu, const std::vector<LiveJob*>& sharers,
                     std::map<JobId, Overrun>& found) const;
  void answer(LiveJob& job, const Overrun& overrun);

  WatchParts parts_;
  std::map<JobId, Record> warned_;
};

}  // namespace gl::daemon
