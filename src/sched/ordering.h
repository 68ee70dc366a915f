#pragma once

#include "sched/fair_share.h"
#include "sched/timeline.h"
#include "sched/wait_queue.h"

namespace gl {

/// Whose turn it is at one moment: the policy's order, laid over the queue.
class Ordering {
 public:
  using Entry = WaitQueue::Entry;
  /// The filter for one user's jobs; none of them passes if it is empty.
  using FilterFor = std::function<WaitQueue::Filter(UserId)>;
  /// How long a waiter is expected to run.
  using LengthOf = std::function<Duration(const Entry&)>;

  struct Listing {
    std::vector<const Entry*> entries;
    /// How many of them would go before the first job of a user who has had no GPU.
    size_t before_newcomer = SIZE_MAX;
  };

  /// `machine` is the weight of all the GPUs that are in service.
  Ordering(const WaitQueue& queue, const Policy& policy, const FairShare& shares, Duration now,
           Weight machine)
      : queue_(queue), policy_(policy), shares_(shares), now_(now), machine_(machine) {}

  /// Counts a job that is running, or has just been started.
  void add_holder(const Lease& lease, Weight weight);
  [[nodiscard]] Weight held_by(UserId uid) const;
  /// Whether the user's oldest job has headed their queue for longer than `Policy::patience`.
  [[nodiscard]] bool is_overdue(const WaitQueue::Owner& owner) const {
    return now_ - owner.oldest_since >= policy_.patience;
  }
  /// Whether a newcomer could go before a waiter of this user's, as the user would still hold an
  /// even share when the waiter's GPUs are free.
  [[nodiscard]] bool could_be_passed(UserId uid, Weight wanted) const;

  /// The first waiter that passes its owner's filter.
  [[nodiscard]] const Entry* first(const FilterFor& filter_for,
                                   const WaitQueue::Skipped& skipped) const;
  /// Up to `most` waiters, in the order that they can expect if nothing else arrives.
  [[nodiscard]] Listing list(const Timeline& timeline, const LengthOf& length_of,
                             size_t most) const;

 private:
  /// Less goes first.
  struct Standing {
    double gpu_ms = 0;
    Weight held = 0;
    Turn first;

    auto operator<=>(const Standing&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  struct Holder {
    Account account;
    Weight weight = 0;
    Duration started{};
  };
  class Lister;

  /// Those who hold GPUs or wait for them.
  [[nodiscard]] size_t active_users() const;
  [[nodiscard]] Weight held_at_next_turn(UserId uid, Weight held) const;
  [[nodiscard]] Standing standing_of(UserId uid, const WaitQueue::Owner& owner, size_t users) const;
  [[nodiscard]] Standing standing_of(const Account& account, const WaitQueue::Owner& owner,
                                     const WaitQueue::UserQueue& user_queue) const;
  /// The waiters that go before all others: those that an admin has promoted, then the overdue.
  [[nodiscard]] std::vector<const Entry*> urgent() const;
  [[nodiscard]] const Entry* first_in(const WaitQueue::UserQueue& user_queue,
                                      const WaitQueue::Filter& filter,
                                      const WaitQueue::Skipped& skipped, const Entry* bound) const;
  [[nodiscard]] const Entry* first_of(UserId uid, const WaitQueue::Filter& filter,
                                      const WaitQueue::Skipped& skipped,
                                      std::optional<Turn> before_slot) const;

  const WaitQueue& queue_;
  const Policy& policy_;
  const FairShare& shares_;
  Duration now_;
  Weight machine_;
  std::vector<Holder> holders_;
  std::map<UserId, Weight> least_to_end_;
  std::map<UserId, Standing> running_by_user_;
  std::map<Account, Standing> running_by_agent_;
};

}  // namespace gl
