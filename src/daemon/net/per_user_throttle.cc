#include "daemon/net/per_user_throttle.h"

namespace gl::daemon {

constexpr Duration kSlice = std::chrono::milliseconds(2);

void PerUserThrottle::pass(UserId uid, Callback work) {
  Queue& queue = queues_.try_emplace(uid, loop_).first->second;
  queue.waiting.push_back(std::move(work));
  if (queue.working || queue.rest.is_set()) return;
  if (Clock::now() - queue.served_at > kSlice / 2) queue.spent = {};
  work_off(queue);
}

void PerUserThrottle::work_off(Queue& queue) {
  queue.working = true;
  while (!queue.waiting.empty() && queue.spent < kSlice) {
    const Callback work = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    const Clock::time_point began = Clock::now();
    work();
    queue.served_at = Clock::now();
    queue.spent += queue.served_at - began;
  }
  queue.working = false;
  if (queue.waiting.empty()) return;
  // The pause grows with the time spent. After a long answer it is long enough for the several
  // steps of someone else's lease.
  queue.rest.after(std::chrono::ceil<Duration>(std::exchange(queue.spent, {}) / 4),
                   [&queue] { work_off(queue); });
}

}  // namespace gl::daemon
