#include "daemon/runtime/backlog.h"

namespace gl::daemon {

bool Backlog::counts(const Ticket& ticket) const {
  return ticket && ticket->deadline > clock_.now().steady;
}

void Backlog::drop_finished(WorkList& list) const {
  std::erase_if(list, [this](const auto& work) { return !counts(work.lock()); });
}

void Backlog::count(Ticket& ticket, Duration patience, std::optional<UserId> owner) {
  if (!counts(ticket)) {
    drop_finished(work_);
    ticket = std::make_shared<Work>(Work{owner});
    work_.push_back(ticket);
  }
  ticket->deadline = clock_.now().steady + patience;
}

Backlog::WorkList Backlog::work_for(UserId uid) const {
  WorkList found;
  for (const auto& work : work_) {
    const Ticket ticket = work.lock();
    if (counts(ticket) && ticket->owner.value_or(uid) == uid) found.push_back(work);
  }
  return found;
}

void Backlog::when_done(UserId uid, Callback callback) {
  WorkList awaited = work_for(uid);
  if (awaited.empty()) return callback();
  waiters_.emplace_back(std::move(awaited), std::move(callback));
  look_soon();
}

// On a timer, so that dropping a ticket in the middle of an event calls nobody.
void Backlog::look_soon() {
  if (!next_look_.is_set())
    next_look_.after(std::chrono::milliseconds(1), [this] { answer_waiters(); });
}

void Backlog::answer_waiters() {
  for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
    auto& [awaited, callback] = *waiter;
    drop_finished(awaited);
    if (awaited.empty()) {
      callback();
      waiter = waiters_.erase(waiter);
    } else {
      ++waiter;
    }
  }
  if (!waiters_.empty()) look_soon();
}

}  // namespace gl::daemon
