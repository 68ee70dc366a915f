#pragma once

#include <deque>
#include <map>
#include <optional>

#include "daemon/net/connection.h"

namespace gl::daemon {

/// Does the slow part of a request on another thread. Each user has one thread at a time, so nobody
/// can take them all.
class OffLoop {
 public:
  explicit OffLoop(Loop& loop) : workers_(loop, kThreads) {}

  /// Calls `work` on a thread, where it must touch nothing that the loop changes, and then `then`
  /// with its result on the loop. Neither is called if the client has gone by its turn.
  template <typename Work, typename Then>
  void run(Connection& client, Work work, Then then) {
    const auto result = std::make_shared<std::optional<decltype(work())>>();
    add({client.defer(), [result, work = std::move(work)]() mutable { result->emplace(work()); },
         [result, then = std::move(then)] { then(std::move(result->value())); }});
  }

 private:
  static constexpr size_t kThreads = 4;

  struct Item {
    std::shared_ptr<Connection> client;
    Callback work;
    Callback then;
  };
  using Queue = std::deque<Item>;

  void add(Item item);
  void begin_next(Queue& queue);

  Workers workers_;
  std::map<UserId, Queue> queues_;  ///< The first of each is being worked on.
};

}  // namespace gl::daemon
