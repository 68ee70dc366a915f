#pragma once

#include <cstdint>
#include <deque>

#include "daemon/runtime/clock.h"

namespace gl::daemon {

/// Work that has begun on another thread or in slices, and whose result the next request expects to
/// see, as in `kill 7; status`. Each piece counts for a limited time, so none can hang a request.
class Backlog {
 public:
  /// The work counts until its last ticket is dropped, or the moment that this holds has come.
  using Ticket = std::shared_ptr<Duration>;

  explicit Backlog(Clock& clock) : clock_(clock), next_look_(clock) {}

  /// Has the work count for this long from now. If it still counted, whoever waits for it goes on
  /// waiting. Otherwise it gets a new ticket.
  void count(Ticket& ticket, Duration patience);

  [[nodiscard]] bool is_empty() const;
  /// Calls back when nothing that counts now still does, which may be at once.
  void when_done(Callback callback);

 private:
  [[nodiscard]] bool counts(const Ticket& ticket) const;
  void drop_finished();
  void answer_waiters();

  Clock& clock_;
  std::deque<std::weak_ptr<Duration>> work_;  ///< The oldest first.
  uint64_t dropped_ = 0;
  std::deque<std::pair<uint64_t, Callback>> waiters_;  ///< Each until so many have been dropped.
  Timer next_look_;
};

}  // namespace gl::daemon
