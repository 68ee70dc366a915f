#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "core/policy.h"
#include "core/pool.h"

namespace gl {

/// What waiters must have in common for the same cards to suit them.
struct Kind {
  CardSet cards;
  size_t count = 0;
  bool shares = false;
  bool background = false;
  bool waits = true;

  bool operator<(const Kind& other) const;
};

/// The waiters, indexed so that finding the first that suits a gap takes time for each kind of
/// request that a user has queued, and not for each job.
class Line {
 public:
  struct Entry : Waiter {
    const Kind* kind = nullptr;
    Duration rank{};  ///< Orders the jobs of one lane that have the same priority.
    uint64_t serial = 0;

    [[nodiscard]] Need need() const {
      return {kind->cards, kind->count, request->booking(), length};
    }
  };

  /// Must not turn from false to true as `share` or `length` grows.
  using Filter = std::function<bool(const Kind&, Bytes share, Duration length)>;
  using Skipped = std::function<bool(JobId)>;

  /// One user's jobs or, under `fair`, one agent's.
  class Lane {
   public:
    Lane();
    ~Lane();

    [[nodiscard]] const Entry* first(const Filter& filter, const Skipped& skipped,
                                     std::optional<JobId> before_slot = {}) const;
    [[nodiscard]] const Entry& front() const;
    /// Up to `most` of those that follow. The nearest is last.
    [[nodiscard]] std::vector<const Entry*> after(const Entry* entry, size_t most) const;
    /// By id, which is by age.
    [[nodiscard]] const std::map<JobId, Entry>& entries() const { return entries_; }
    /// Its place among all users' jobs under `fifo`: a lane has the places of its jobs' ids, and
    /// priorities decide which job stands in which.
    [[nodiscard]] JobId slot_of(const Entry& entry) const;

   private:
    friend class Line;
    struct Index;
    std::map<JobId, Entry> entries_;
    std::unique_ptr<Index> index_;
  };

  struct Owner {
    std::map<std::string, Lane, std::less<>> lanes;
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

  Line();
  ~Line();

  [[nodiscard]] Leads survey(const Filter& filter) const;

  /// Indexes the waiters anew if the order or the cards have changed.
  void adapt(Order order, const std::vector<Card>& cards);

  /// What the waiter points to must last until it is removed.
  void add(const Waiter& waiter, Duration now);
  /// For a new length, priority or promotion.
  void update(const Waiter& waiter);
  void remove(JobId id, bool started, Duration now);

  [[nodiscard]] const Entry* find(JobId id) const;
  [[nodiscard]] size_t size() const { return lanes_of_.size(); }
  [[nodiscard]] const std::map<UserId, Owner>& owners() const { return owners_; }
  [[nodiscard]] const std::set<JobId>& promoted() const { return promoted_; }
  [[nodiscard]] bool has_kind(const Kind& kind) const { return kinds_.contains(kind); }

 private:
  using Lanes = decltype(Owner::lanes);
  struct ByShare;

  void index(Lane& lane, Entry& entry);
  void unindex(Lane& lane, const Entry& entry);

  Order order_ = Order::kFifo;
  std::vector<Gpu> gpus_;
  std::set<Bytes> sizes_;  ///< Of memory that waiters ask for, and some that earlier ones did.
  std::map<Kind, std::unique_ptr<ByShare>> kinds_;
  std::map<UserId, Owner> owners_;
  std::unordered_map<JobId, Lanes::iterator> lanes_of_;
  std::set<JobId> promoted_;
  uint64_t serial_ = 0;
};

}  // namespace gl
