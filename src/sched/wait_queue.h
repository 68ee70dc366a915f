#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "sched/policy.h"
#include "sched/pool.h"

namespace gl {

/// What waiters must have in common for the same GPUs to suit them.
struct Kind {
  GpuSet gpus;
  size_t count = 0;
  bool shares = false;
  bool background = false;
  bool waits = true;
  HostAmount host;

  bool operator<(const Kind& other) const;
};

/// The waiters, indexed so that finding the first that suits a gap takes time for each kind of
/// request that a user has queued, and not for each job.
class WaitQueue {
 public:
  struct Entry : Waiter {
    const Kind* kind = nullptr;
    Duration rank{};  ///< Orders the jobs of one user queue that have the same priority.
    uint64_t serial = 0;

    [[nodiscard]] Need need() const {
      return {kind->gpus, kind->count, request->booking(), length, host};
    }
  };

  /// Must not turn from false to true as `share` or `length` grows.
  using Filter = std::function<bool(const Kind&, Bytes share, Duration length)>;
  using Skipped = std::function<bool(JobId)>;

  /// The jobs of one of a user's agents.
  class UserQueue {
   public:
    UserQueue();
    ~UserQueue();

    /// The first that passes. With a `bound`, only one that is before that.
    [[nodiscard]] const Entry* first(const Filter& filter, const Skipped& skipped,
                                     const Entry* bound = nullptr) const;
    [[nodiscard]] const Entry& front() const;
    /// Up to `most` of those that follow. The nearest is last.
    [[nodiscard]] std::vector<const Entry*> after(const Entry* entry, size_t most) const;
    /// The oldest first.
    [[nodiscard]] const std::map<Turn, Entry>& entries() const { return entries_; }

   private:
    friend class WaitQueue;
    struct Index;
    std::map<Turn, Entry> entries_;
    std::unique_ptr<Index> index_;
  };

  /// One user's waiters. Under `fifo` each job that arrives gives its user a slot in the order of
  /// all users' jobs. The user's priorities then decide which of their jobs stands in which of
  /// their slots.
  class Owner {
   public:
    Owner();
    ~Owner();

    [[nodiscard]] Turn slot_of(const Entry& entry) const;
    [[nodiscard]] Turn first_slot() const;
    /// The job in their first slot from this one on, as a bound for that queue; or null.
    [[nodiscard]] const Entry* at_slot(Turn slot, const UserQueue& user_queue) const;

    std::map<std::string, UserQueue, std::less<>> user_queues;
    const Entry* oldest = nullptr;
    Duration oldest_since{};  ///< When that job became the oldest.
    Duration served_at{};     ///< When any of their jobs last started, or the first joined.

   private:
    friend class WaitQueue;
    struct Slots;
    std::unique_ptr<Slots> slots_;  ///< Null while no priority has moved a job out of its own slot.
  };

  /// Where to look for the waiters that pass a filter.
  struct Candidates {
    std::set<const Kind*> common;  ///< Kinds of which many waiters pass.
    /// The users and kinds of the waiters that were seen to pass. Empty only if no waiter passes.
    std::set<std::pair<UserId, const Kind*>> rare;

    [[nodiscard]] bool has(UserId uid) const;
    [[nodiscard]] bool has(UserId uid, const Kind& kind) const {
      return common.contains(&kind) || rare.contains({uid, &kind});
    }
  };

  WaitQueue();
  ~WaitQueue();

  /// Looks at each kind once, so that a search can skip the users who have no waiter that passes.
  [[nodiscard]] Candidates survey(const Filter& filter) const;

  /// Indexes the waiters anew if the order or the GPUs have changed.
  void adapt(Order order, const std::vector<PoolGpu>& gpus);

  /// What the waiter points to must last until it is removed.
  void add(const Waiter& waiter, Duration now);
  /// For a change that keeps the waiter's turn.
  void update(const Waiter& waiter);
  void remove(JobId id, bool started, Duration now);

  [[nodiscard]] const Entry* find(JobId id) const;
  [[nodiscard]] size_t size() const { return places_.size(); }
  [[nodiscard]] const std::map<UserId, Owner>& owners() const { return owners_; }
  [[nodiscard]] const std::set<JobId>& promoted() const { return promoted_; }
  [[nodiscard]] bool has_kind(const Kind& kind) const { return kinds_.contains(kind); }
  /// How many waiters want some of these GPUs, and fewer than `count`. A sweep counts as one.
  [[nodiscard]] size_t narrower_than(size_t count, const GpuSet& gpus) const;

 private:
  using UserQueues = decltype(Owner::user_queues);
  struct ByShare;

  /// Where a waiter is kept.
  struct Place {
    UserQueues::iterator user_queue;
    Entry* entry = nullptr;
  };

  void index(UserQueue& user_queue, Entry& entry);
  void unindex(UserQueue& user_queue, const Entry& entry);

  Order order_ = Order::kFifo;
  std::vector<Gpu> readings_;
  std::set<Bytes> sizes_;  ///< Of memory that waiters ask for, and some that earlier ones did.
  std::map<Kind, std::unique_ptr<ByShare>> kinds_;
  std::map<UserId, Owner> owners_;
  std::unordered_map<JobId, Place> places_;
  std::set<JobId> promoted_;
  uint64_t serial_ = 0;
};

}  // namespace gl
