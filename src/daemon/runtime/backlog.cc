#include "daemon/runtime/backlog.h"

#include <algorithm>

namespace gl::daemon {

bool Backlog::counts(const Ticket& ticket) const { return ticket && *ticket > clock_.now().steady; }

void Backlog::count(Ticket& ticket, Duration patience) {
  if (!counts(ticket)) {
    drop_finished();
    ticket = std::make_shared<Duration>();
    work_.push_back(ticket);
  }
  *ticket = clock_.now().steady + patience;
}

bool Backlog::is_empty() const {
  return std::none_of(work_.begin(), work_.end(),
                      [this](const auto& work) { return counts(work.lock()); });
}

void Backlog::when_done(Callback callback) {
  waiters_.emplace_back(dropped_ + work_.size(), std::move(callback));
  answer_waiters();
}

void Backlog::drop_finished() {
  for (; !work_.empty() && !counts(work_.front().lock()); ++dropped_) work_.pop_front();
}

// On a timer, so that dropping a ticket in the middle of an event calls nobody.
void Backlog::answer_waiters() {
  drop_finished();
  while (!waiters_.empty() && waiters_.front().first <= dropped_) {
    const Callback callback = std::move(waiters_.front().second);
    waiters_.pop_front();
    callback();
  }
  if (!waiters_.empty() && !next_look_.is_set())
    next_look_.after(std::chrono::milliseconds(1), [this] { answer_waiters(); });
}

}  // namespace gl::daemon
