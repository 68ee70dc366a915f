#pragma once

#include "sched/bookings.h"
#include "sched/fair_share.h"
#include "sched/wait_queue.h"

namespace gl {

/// Whose turn it is at one moment: the policy's order, laid over the queue.
class Ordering {
 public:
  using Entry = WaitQueue::Entry;
  /// The filter for one user's jobs; none of them passes if it is empty.
  using FilterFor = std::function<WaitQueue::Filter(UserId)>;

  Ordering(const WaitQueue& queue, const Policy& policy, const FairShare& shares, Duration now)
      : queue_(queue), policy_(policy), shares_(shares), now_(now) {}

  /// Counts a job that is running, or has just been started.
  void add_holder(UserId uid, std::string_view agent, Weight weight, Duration started);
  [[nodiscard]] Weight held_by(UserId uid) const;
  /// Whether the user's oldest job has been that for so long that it goes before all else.
  [[nodiscard]] bool is_overdue(const WaitQueue::Owner& owner) const {
    return now_ - owner.oldest_since >= policy_.patience;
  }

  /// The first waiter that passes its owner's filter.
  [[nodiscard]] const Entry* first(const FilterFor& filter_for,
                                   const WaitQueue::Skipped& skipped) const;
  /// Up to `most` waiters, in the order that they can expect if nothing else arrives.
  [[nodiscard]] std::vector<const Entry*> list(const Bookings& bookings, size_t most) const;

 private:
  /// Less goes first.
  struct Standing {
    double gpu_ms = 0;
    Weight held = 0;
    JobId first = 0;

    auto operator<=>(const Standing&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  [[nodiscard]] Standing standing_of(UserId uid, const WaitQueue::Owner& owner) const;
  [[nodiscard]] Standing standing_of(const Account& account,
                                     const WaitQueue::UserQueue& user_queue) const;
  /// The promoted and the overdue.
  [[nodiscard]] std::vector<const Entry*> urgent() const;
  // Under `fair`.
  [[nodiscard]] const Entry* first_in(const WaitQueue::UserQueue& user_queue,
                                      const WaitQueue::Filter& filter,
                                      const WaitQueue::Skipped& skipped) const;
  [[nodiscard]] const Entry* first_of(UserId uid, const WaitQueue::Filter& filter,
                                      const WaitQueue::Skipped& skipped) const;

  const WaitQueue& queue_;
  const Policy& policy_;
  const FairShare& shares_;
  Duration now_;
  std::map<UserId, Standing> running_by_user_;
  std::map<Account, Standing> running_by_agent_;
};

}  // namespace gl
