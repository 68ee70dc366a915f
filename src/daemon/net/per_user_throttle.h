#pragma once

#include <deque>
#include <map>

#include "daemon/runtime/loop.h"
#include "model/job.h"

namespace gl::daemon {

/// Shares the loop among users. A user who has had 2 ms of it without a break must pause while the
/// others are served, however many connections that user has.
class PerUserThrottle {
 public:
  explicit PerUserThrottle(Loop& loop) : loop_(loop) {}

  /// Does the work now, or in order once the user has rested.
  void pass(UserId uid, Callback work);

 private:
  using Clock = std::chrono::steady_clock;

  struct Queue {
    explicit Queue(Loop& loop) : rest(loop) {}
    std::deque<Callback> waiting;
    Clock::duration spent{};
    Clock::time_point served_at;
    bool working = false;
    Timer rest;
  };

  static void work_off(Queue& queue);

  Loop& loop_;
  std::map<UserId, Queue> queues_;
};

}  // namespace gl::daemon
