#pragma once

#include "daemon/enforce/escalation.h"

namespace gl::daemon {

/// Warns a sharing job that uses more memory than it booked. Stops that job if it leaves too little
/// for another job's booking.
class ShareRule {
 public:
  explicit ShareRule(RuleParts parts) : parts_(parts) {}

  /// After a reading.
  void check();

 private:
  struct Overrun {
    int gpu_index = 0;
    Bytes used = 0;
    bool squeezes = false;
  };

  void find_overruns(const Gpu& gpu, const Jobs& sharers, std::map<JobId, Overrun>& found) const;
  void answer(const Job& job, const Overrun& overrun);

  RuleParts parts_;
  std::map<JobId, Duration> last_overrun_;  ///< On the steady clock.
};

}  // namespace gl::daemon
