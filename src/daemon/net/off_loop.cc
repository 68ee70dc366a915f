#include "daemon/net/off_loop.h"

namespace gl::daemon {

void OffLoop::add(Item item) {
  Queue& queue = queues_[item.client->peer().uid];
  queue.push_back(std::move(item));
  if (queue.size() == 1) begin_next(queue);
}

// An item stays in its queue meanwhile, so that all it holds is released on the loop.
void OffLoop::begin_next(Queue& queue) {
  while (!queue.empty() && !queue.front().client->is_open()) queue.pop_front();
  if (queue.empty()) return;
  workers_.run([this, &queue, &item = queue.front()] {
    item.work();
    return [this, &queue, &item] {
      item.then();
      queue.pop_front();
      begin_next(queue);
    };
  });
}

}  // namespace gl::daemon
