#include "sched/wait_queue.h"

#include <ext/pb_ds/assoc_container.hpp>
#include <ext/pb_ds/tree_policy.hpp>

#include <algorithm>
#include <cmath>

namespace gl {
namespace {

using Entry = WaitQueue::Entry;

/// Further agents of one user share a user queue, which bounds the work of a search.
constexpr size_t kMostUserQueues = 64;

/// Under `fair`, a job stands as if it had come later by some multiple of its length. Wide jobs
/// give way less, as they also have to wait for their GPUs to gather.
Duration rank_of(const Waiter& waiter) {
  constexpr double kGiveWay = 6;
  const auto length =
      std::min<Duration>({waiter.length, waiter.expected.value_or(kNever), std::chrono::hours(24)});
  return waiter.since + std::chrono::round<Duration>(length * kGiveWay /
                                                     std::cbrt(std::max(waiter.request->count, 1)));
}

struct InOrder {
  bool operator()(const Entry* a, const Entry* b) const {
    return std::tuple(b->priority, a->rank, a->turn()) <
           std::tuple(a->priority, b->rank, b->turn());
  }
};

struct SmallestFirst {
  bool operator()(const Entry* a, const Entry* b) const {
    return std::pair(a->request->booking(), a->id) < std::pair(b->request->booking(), b->id);
  }
};

struct Least {
  Bytes share = 0;
  Duration length{};
};

/// Keeps in each node of a tree the least share and length below it.
// NOLINTBEGIN(readability-identifier-naming): libstdc++'s names
template <typename ConstNode, typename Node, typename Compare, typename Allocator>
struct TrackLeast {
  using metadata_type = Least;

  void operator()(Node node, ConstNode none) const {
    Least least{(**node)->request->booking(), (**node)->length};
    for (const Node child : {node.get_l_child(), node.get_r_child()}) {
      if (child == none) continue;
      least = {std::min(least.share, child.get_metadata().share),
               std::min(least.length, child.get_metadata().length)};
    }
    const_cast<Least&>(node.get_metadata()) = least;
  }
};
// NOLINTEND(readability-identifier-naming)

template <typename Key, typename Compare = std::less<>>
using CountedSet = __gnu_pbds::tree<Key, __gnu_pbds::null_type, Compare, __gnu_pbds::rb_tree_tag,
                                    __gnu_pbds::tree_order_statistics_node_update>;
template <typename Compare>
using LeastTree = __gnu_pbds::tree<const Entry*, __gnu_pbds::null_type, Compare,
                                   __gnu_pbds::rb_tree_tag, TrackLeast>;

/// Offers `take` the entries that pass, in the tree's order, until it takes one. Returns that.
/// It looks only before `bound`, if that is given.
template <typename Node, typename Take>
const Entry* search(Node node, Node none, const Kind& kind, const WaitQueue::Filter& filter,
                    const Take& take, const Entry* bound = nullptr) {
  if (node == none || !filter(kind, node.get_metadata().share, node.get_metadata().length))
    return nullptr;
  if (const Entry* earlier = search(node.get_l_child(), none, kind, filter, take, bound))
    return earlier;
  const Entry* own = **node;
  if (bound != nullptr && !InOrder()(own, bound)) return nullptr;
  if (filter(kind, own->request->booking(), own->length) && take(*own)) return own;
  return search(node.get_r_child(), none, kind, filter, take, bound);
}

/// Whether the two readings of a GPU suit exactly the same waiters. A desktop's memory changes all
/// the time, which matters only where it crosses one of the `sizes` that waiters ask for.
bool suits_the_same(const Gpu& a, const Gpu& b, const std::set<Bytes>& sizes) {
  return a.names.uuid == b.names.uuid && a.model == b.model && a.mig == b.mig &&
         a.memory_total == b.memory_total && a.excluded == b.excluded &&
         a.undersized == b.undersized && a.short_only == b.short_only &&
         sizes.upper_bound(a.memory_available().value_or(0)) ==
             sizes.upper_bound(b.memory_available().value_or(0));
}

}  // namespace

bool Kind::operator<(const Kind& other) const {
  if (gpus == other.gpus)
    return std::tie(count, shares, background, waits, host.cpus, host.ram) <
           std::tie(other.count, other.shares, other.background, other.waits, other.host.cpus,
                    other.host.ram);
  size_t first = 0;
  while (gpus[first] == other.gpus[first]) ++first;
  return other.gpus[first];
}

struct WaitQueue::UserQueue::Index {
  std::set<const Entry*, InOrder> order;
  std::map<const Kind*, LeastTree<InOrder>> by_kind;
};

WaitQueue::UserQueue::UserQueue() : index_(std::make_unique<Index>()) {}
WaitQueue::UserQueue::~UserQueue() = default;

const Entry* WaitQueue::UserQueue::first(const Filter& filter, const Skipped& skipped,
                                         const Entry* bound) const {
  const Entry* best = bound;
  for (const auto& [kind, tree] : index_->by_kind) {
    const auto take = [&](const Entry& entry) { return !skipped(entry.id); };
    if (const Entry* found = search(tree.node_begin(), tree.node_end(), *kind, filter, take, best))
      best = found;
  }
  return best == bound ? nullptr : best;
}

const Entry& WaitQueue::UserQueue::front() const { return **index_->order.begin(); }

std::vector<const Entry*> WaitQueue::UserQueue::after(const Entry* entry, size_t most) const {
  const auto& order = index_->order;
  std::vector<const Entry*> following;
  for (auto next = order.upper_bound(entry); next != order.end() && following.size() < most; ++next)
    following.push_back(*next);
  std::reverse(following.begin(), following.end());
  return following;
}

struct WaitQueue::Owner::Slots {
  CountedSet<const Entry*, InOrder> order;
  CountedSet<std::pair<Turn, uint64_t>> turns;
};

WaitQueue::Owner::Owner() = default;
WaitQueue::Owner::~Owner() = default;

Turn WaitQueue::Owner::slot_of(const Entry& entry) const {
  if (!slots_) return entry.turn();
  return slots_->turns.find_by_order(slots_->order.order_of_key(&entry))->first;
}

Turn WaitQueue::Owner::first_slot() const {
  return slots_ ? slots_->turns.begin()->first : oldest->turn();
}

const Entry* WaitQueue::Owner::at_slot(Turn slot, const UserQueue& user_queue) const {
  if (!slots_) {
    const auto next = user_queue.entries().lower_bound(slot);
    return next == user_queue.entries().end() ? nullptr : &next->second;
  }
  const size_t ahead = slots_->turns.order_of_key({slot, 0});
  return ahead < slots_->order.size() ? *slots_->order.find_by_order(ahead) : nullptr;
}

// The waiters of one kind, ordered by share. A subtree's least share and least length may belong to
// different jobs, which leads a search into it in vain. In this order that happens along one path
// at most, and in a user queue's order it can happen everywhere.
struct WaitQueue::ByShare {
  LeastTree<SmallestFirst> tree;
  std::map<JobId, size_t> by_sweep;  ///< How many tasks; under 0, the jobs that are in none.
};

WaitQueue::WaitQueue() = default;
WaitQueue::~WaitQueue() = default;

bool WaitQueue::Candidates::has(UserId uid) const {
  const auto own = rare.lower_bound({uid, nullptr});
  return !common.empty() || (own != rare.end() && own->first == uid);
}

WaitQueue::Candidates WaitQueue::survey(const Filter& filter) const {
  constexpr int kFew = 32;
  Candidates candidates;
  for (const auto& [kind, waiters] : kinds_) {
    int found = 0;
    const auto note = [&](const Entry& entry) {
      candidates.rare.emplace(entry.uid, entry.kind);
      return ++found > kFew;
    };
    const auto& tree = std::as_const(waiters->tree);
    if (search(tree.node_begin(), tree.node_end(), kind, filter, note) != nullptr)
      candidates.common.insert(&kind);
  }
  return candidates;
}

void WaitQueue::adapt(Order order, const std::vector<PoolGpu>& gpus) {
  if (size() == 0) sizes_.clear();
  if (order == order_ && std::equal(readings_.begin(), readings_.end(), gpus.begin(), gpus.end(),
                                    [this](const Gpu& known, const PoolGpu& gpu) {
                                      return suits_the_same(known, *gpu.reading, sizes_);
                                    })) {
    for (size_t i = 0; i < readings_.size(); ++i)
      readings_[i].background = gpus[i].reading->background;
    return;
  }
  sizes_.clear();
  order_ = order;
  readings_.clear();
  for (const PoolGpu& gpu : gpus) readings_.push_back(*gpu.reading);
  const auto owners = std::exchange(owners_, {});
  kinds_.clear();
  places_.clear();
  for (const auto& [uid, owner] : owners) {
    for (const auto& [agent, user_queue] : owner.user_queues) {
      for (const auto& [turn, entry] : user_queue.entries_) add(entry, owner.oldest_since);
    }
  }
}

void WaitQueue::index(UserQueue& user_queue, Entry& entry) {
  const GpuRequest& request = *entry.request;
  sizes_.insert(request.memory);
  Kind kind{{},
            static_cast<size_t>(request.count),
            request.share,
            entry.job_class.background,
            entry.waits,
            entry.host};
  for (size_t i = 0; i < readings_.size(); ++i)
    kind.gpus[i] = request.accepts(readings_[i]) && (entry.is_short || !readings_[i].short_only);
  const auto shared = kinds_.try_emplace(kind).first;
  if (!shared->second) shared->second = std::make_unique<ByShare>();
  shared->second->tree.insert(&entry);
  ++shared->second->by_sweep[entry.job_class.sweep];
  entry.kind = &shared->first;
  entry.rank = order_ == Order::kFair ? rank_of(entry) : Duration();
  if (entry.promoted) promoted_.insert(entry.id);
  user_queue.index_->order.insert(&entry);
  user_queue.index_->by_kind[entry.kind].insert(&entry);

  Owner& owner = owners_.at(entry.uid);
  if (owner.slots_) owner.slots_->order.insert(&entry);
  if (owner.slots_ || entry.priority == 0 || order_ != Order::kFifo) return;
  owner.slots_ = std::make_unique<Owner::Slots>();
  for (const auto& [agent, own] : owner.user_queues) {
    for (const auto& [turn, one] : own.entries_) {
      owner.slots_->order.insert(&one);
      owner.slots_->turns.insert({turn, one.serial});
    }
  }
}

void WaitQueue::unindex(UserQueue& user_queue, const Entry& entry) {
  promoted_.erase(entry.id);
  if (const auto& slots = owners_.at(entry.uid).slots_) slots->order.erase(&entry);
  user_queue.index_->order.erase(&entry);
  const auto tree = user_queue.index_->by_kind.find(entry.kind);
  tree->second.erase(&entry);
  if (tree->second.empty()) user_queue.index_->by_kind.erase(tree);
  const auto shared = kinds_.find(*entry.kind);
  shared->second->tree.erase(&entry);
  if (auto& by_sweep = shared->second->by_sweep; --by_sweep[entry.job_class.sweep] == 0)
    by_sweep.erase(entry.job_class.sweep);
  if (shared->second->tree.empty()) kinds_.erase(shared);
}

void WaitQueue::add(const Waiter& waiter, Duration now) {
  Owner& owner = owners_[waiter.uid];
  const bool own_user_queue =
      owner.user_queues.size() < kMostUserQueues || owner.user_queues.contains(waiter.agent);
  const auto named =
      owner.user_queues.try_emplace(std::string(own_user_queue ? waiter.agent : "")).first;
  UserQueue& user_queue = named->second;
  Entry& entry = user_queue.entries_
                     .emplace_hint(user_queue.entries_.end(), waiter.turn(),
                                   Entry{waiter, nullptr, {}, ++serial_})
                     ->second;
  places_[waiter.id] = {named, &entry};
  if (owner.slots_) owner.slots_->turns.insert({entry.turn(), entry.serial});
  index(user_queue, entry);
  if (owner.oldest == nullptr) owner.oldest_since = owner.served_at = now;
  if (owner.oldest == nullptr || entry.turn() < owner.oldest->turn()) owner.oldest = &entry;
}

void WaitQueue::update(const Waiter& waiter) {
  const auto [named, entry] = places_.at(waiter.id);
  unindex(named->second, *entry);
  static_cast<Waiter&>(*entry) = waiter;
  index(named->second, *entry);
}

void WaitQueue::remove(JobId id, bool started, Duration now) {
  const auto [named, entry] = places_.extract(id).mapped();
  UserQueue& user_queue = named->second;
  const UserId uid = entry->uid;
  Owner& owner = owners_.at(uid);
  if (started) owner.served_at = now;
  const bool was_oldest = owner.oldest == entry;

  // A job that starts uses up the slot that it stood in. One that is withdrawn takes its own along.
  if (const auto& slots = owner.slots_;
      slots && (started || !slots->turns.erase(std::pair(entry->turn(), entry->serial))))
    slots->turns.erase(slots->turns.find_by_order(slots->order.order_of_key(entry)));
  unindex(user_queue, *entry);
  user_queue.entries_.erase(entry->turn());
  if (user_queue.entries_.empty()) owner.user_queues.erase(named);
  if (owner.user_queues.empty()) return (void)owners_.erase(uid);
  if (!was_oldest) return;
  owner.oldest = nullptr;
  owner.oldest_since = now;
  for (const auto& [agent, other] : owner.user_queues) {
    const Entry& first = other.entries_.begin()->second;
    if (owner.oldest == nullptr || first.turn() < owner.oldest->turn()) owner.oldest = &first;
  }
}

const Entry* WaitQueue::find(JobId id) const {
  const auto place = places_.find(id);
  return place == places_.end() ? nullptr : place->second.entry;
}

size_t WaitQueue::narrower_than(size_t count, const GpuSet& gpus) const {
  size_t found = 0;
  for (const auto& [kind, waiters] : kinds_) {
    if (kind.count >= count || (kind.gpus & gpus).none()) continue;
    const auto& [sweep, jobs] = *waiters->by_sweep.begin();
    found += waiters->by_sweep.size() + (sweep == 0 ? jobs - 1 : 0);
  }
  return found;
}

}  // namespace gl
