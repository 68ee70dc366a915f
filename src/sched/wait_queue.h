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
      return {kind->gpus, kind->count, request->booking(), length};
    }
  };

  /// Must not turn from false to true as `share` or `length` grows.
  using Filter = std::function<bool(const Kind&, Bytes share, Duration length)>;
  using Skipped = std::function<bool(JobId)>;

  /// One user's jobs or, under `fair`, one agent's.
  class UserQueue {
   public:
    UserQueue();
    ~UserQueue();

    [[nodiscard]] const Entry* first(const Filter& filter, const Skipped& skipped,
                                     std::optional<JobId> before_slot = {}) const;
    [[nodiscard]] const Entry& front() const;
    /// Up to `most` of those that follow. The nearest is last.
    [[nodiscard]] std::vector<const Entry*> after(const Entry* entry, size_t most) const;
    /// By id, which is by age.
    [[nodiscard]] const std::map<JobId, Entry>& entries() const { return entries_; }
    /// Its place among all users' jobs under `fifo`: a user queue has the places of its jobs' ids,
    /// and priorities decide which job stands in which.
    [[nodiscard]] JobId slot_of(const Entry& entry) const;

   private:
    friend class WaitQueue;
    struct Index;
    std::map<JobId, Entry> entries_;
    std::unique_ptr<Index> index_;
  };

  struct Owner {
    std::map<std::string, UserQueue, std::less<>> user_queues;
    const Entry* oldest = nullptr;
    Duration oldest_since{};  ///< When that job became the oldest.
    Duration served_at{};     ///< When any of their jobs last started, or the first joined.
  };

  /// Where to look for the waiters that pass a filter.
  struct Leads {
    std::set<const Kind*> common;                   ///< Many pass.
    std::set<std::pair<UserId, const Kind*>> rare;  ///< Only these users' do.

    [[nodiscard]] bool has(UserId uid) const;
    [[nodiscard]] bool has(UserId uid, const Kind& kind) const {
      return common.contains(&kind) || rare.contains({uid, &kind});
    }
  };

  WaitQueue();
  ~WaitQueue();

  [[nodiscard]] Leads survey(const Filter& filter) const;

  /// Indexes the waiters anew if the order or the GPUs have changed.
  void adapt(Order order, const std::vector<PoolGpu>& gpus);

  /// What the waiter points to must last until it is removed.
  void add(const Waiter& waiter, Duration now);
  /// For a new length, priority or promotion.
  void update(const Waiter& waiter);
  void remove(JobId id, bool started, Duration now);

  [[nodiscard]] const Entry* find(JobId id) const;
  [[nodiscard]] size_t size() const { return user_queues_of_.size(); }
  [[nodiscard]] const std::map<UserId, Owner>& owners() const { return owners_; }
  [[nodiscard]] const std::set<JobId>& promoted() const { return promoted_; }
  [[nodiscard]] bool has_kind(const Kind& kind) const { return kinds_.contains(kind); }

 private:
  using UserQueues = decltype(Owner::user_queues);
  struct ByShare;

  void index(UserQueue& user_queue, Entry& entry);
  void unindex(UserQueue& user_queue, const Entry& entry);

  Order order_ = Order::kFifo;
  std::vector<Gpu> readings_;
  std::set<Bytes> sizes_;  ///< Of memory that waiters ask for, and some that earlier ones did.
  std::map<Kind, std::unique_ptr<ByShare>> kinds_;
  std::map<UserId, Owner> owners_;
  std::unordered_map<JobId, UserQueues::iterator> user_queues_of_;
  std::set<JobId> promoted_;
  uint64_t serial_ = 0;
};

}  // namespace gl
