#pragma once

#include "daemon/runtime/clock.h"

namespace gl::daemon {

/// The scheduler's time: the time of day as the daemon started, running on steadily from there.
/// Setting the machine's clock moves no promise and adds to nobody's GPU time.
class PlanClock {
 public:
  explicit PlanClock(const Clock& clock)
      : clock_(clock), offset_(clock.now().wall - clock.now().steady) {}

  [[nodiscard]] Duration now() const { return from_steady(clock_.now().steady); }
  [[nodiscard]] Duration from_steady(Duration moment) const { return moment + offset_; }
  /// What to add for the time of day: nothing, unless someone has set the clock.
  [[nodiscard]] Duration drift() const {
    return std::chrono::round<std::chrono::seconds>(clock_.now().wall - now());
  }

 private:
  const Clock& clock_;
  Duration offset_;
};

}  // namespace gl::daemon
