#pragma once

#include <list>
#include <vector>

#include "daemon/runtime/clock.h"
#include "model/job.h"

namespace gl::daemon {

/// Work that has begun on another thread or in slices, and whose result the next request expects to
/// see, as in `kill 7; status`. Each piece counts for a limited time, so none can hang a request.
class Backlog {
 public:
  struct Work {
    std::optional<UserId> owner;  ///< The one user who waits for it. With none, everyone does.
    Duration deadline{};
  };
  /// The work counts until its deadline, or until its last ticket is dropped.
  using Ticket = std::shared_ptr<Work>;

  explicit Backlog(Clock& clock) : clock_(clock), next_look_(clock) {}

  /// Makes requests wait for the ticket's work, for at most `patience` from now. If the ticket has
  /// not lapsed, its waiters go on waiting. Otherwise it is replaced by a new ticket.
  void count(Ticket& ticket, Duration patience, std::optional<UserId> owner = std::nullopt);

  [[nodiscard]] bool has_work_for(UserId uid) const { return !work_for(uid).empty(); }
  /// Calls back when the work that this user would wait for now is done, which may be at once.
  void when_done(UserId uid, Callback callback);

 private:
  using WorkList = std::vector<Ticket::weak_type>;

  [[nodiscard]] bool counts(const Ticket& ticket) const;
  [[nodiscard]] WorkList work_for(UserId uid) const;
  void drop_finished(WorkList& list) const;
  void look_soon();
  void answer_waiters();

  Clock& clock_;
  WorkList work_;
  std::list<std::pair<WorkList, Callback>> waiters_;
  Timer next_look_;
};

}  // namespace gl::daemon
