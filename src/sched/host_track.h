#pragma once

#include "model/host.h"
#include "sched/steps.h"

namespace gl {

/// How many processors and how much host memory are taken at each moment from now on.
class HostTrack {
 public:
  HostTrack(HostAmount capacity, Duration now) : capacity_(capacity), now_(now) {}

  void take(const HostAmount& amount, Duration from, Duration to);
  /// Gives up the oldest gaps before that moment, so that a long queue is quick to lay out.
  void drop_old_gaps(Duration before);

  [[nodiscard]] HostAmount free_now() const {
    return steps_.empty() ? capacity_ : capacity_ - steps_.front().taken;
  }
  /// The first moment from `from` on at which that much is free for that long, or kNever.
  [[nodiscard]] Duration free_from(const HostAmount& amount, Duration length, Duration from) const;

 private:
  HostAmount capacity_;
  Duration now_;
  TimeSteps<HostAmount> steps_;  ///< None until something is taken.
};

}  // namespace gl
