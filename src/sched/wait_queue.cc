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
  const auto length = std::min<Duration>(waiter.length, std::chrono::hours(24));
  return waiter.since +
         std::chrono::round<Duration>(length * kGiveWay / std::cbrt(waiter.request->count));
}

struct InOrder {
  bool operator()(const Entry* a, const Entry* b) const {
    return std::tie(b->priority, a->rank, a->id) < std::tie(a->priority, b->rank, b->id);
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

/// Whether each waiter that would take the one would take the other. A desktop's memory changes all
/// the time, and that matters only where it crosses one of the `sizes` that waiters ask for.
bool suits_the_same(const Gpu& a, const Gpu& b, const std::set<Bytes>& sizes) {
  return a.names.uuid == b.names.uuid && a.model == b.model && a.mig == b.mig &&
         a.memory_total == b.memory_total && a.excluded == b.excluded &&
         a.undersized == b.undersized &&
         sizes.upper_bound(a.memory_available().value_or(0)) ==
             sizes.upper_bound(b.memory_available().value_or(0));
}

}  // namespace

bool Kind::operator<(const Kind& other) const {
  if (gpus == other.gpus)
    return std::tie(count, shares, background, waits) <
           std::tie(other.count, other.shares, other.background, other.waits);
  size_t first = 0;
  while (gpus[first] == other.gpus[first]) ++first;
  return other.gpus[first];
}

struct WaitQueue::UserQueue::Index {
  CountedSet<const Entry*, InOrder> order;
  CountedSet<std::pair<JobId, uint64_t>> slots;  ///< Empty until it is reordered.
  std::map<const Kind*, LeastTree<InOrder>> by_kind;
  bool reordered = false;  ///< Until then, each job stands in the slot of its own id.
};

WaitQueue::UserQueue::UserQueue() : index_(std::make_unique<Index>()) {}
WaitQueue::UserQueue::~UserQueue() = default;

const Entry* WaitQueue::UserQueue::first(const Filter& filter, const Skipped& skipped,
                                         std::optional<JobId> before_slot) const {
  const Entry* end = nullptr;
  if (before_slot && index_->reordered) {
    const size_t ahead = index_->slots.order_of_key({*before_slot, 0});
    if (ahead < entries_.size()) end = *index_->order.find_by_order(ahead);
  } else if (before_slot) {
    const auto next = entries_.lower_bound(*before_slot);
    if (next != entries_.end()) end = &next->second;
  }
  const Entry* best = end;
  for (const auto& [kind, tree] : index_->by_kind) {
    const auto take = [&](const Entry& entry) { return !skipped(entry.id); };
    if (const Entry* found = search(tree.node_begin(), tree.node_end(), *kind, filter, take, best))
      best = found;
  }
  return best == end ? nullptr : best;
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

JobId WaitQueue::UserQueue::slot_of(const Entry& entry) const {
  if (!index_->reordered) return entry.id;
  return index_->slots.find_by_order(index_->order.order_of_key(&entry))->first;
}

// In this order, a subtree's least share and least length mislead along one path at most. In a
// user queue's order they can mislead everywhere, being those of different jobs.
struct WaitQueue::ByShare {
  LeastTree<SmallestFirst> tree;
};

WaitQueue::WaitQueue() = default;
WaitQueue::~WaitQueue() = default;

bool WaitQueue::Leads::has(UserId uid) const {
  const auto own = rare.lower_bound({uid, nullptr});
  return !common.empty() || (own != rare.end() && own->first == uid);
}

WaitQueue::Leads WaitQueue::survey(const Filter& filter) const {
  constexpr int kFew = 32;
  Leads leads;
  for (const auto& [kind, waiters] : kinds_) {
    int found = 0;
    const auto note = [&](const Entry& entry) {
      leads.rare.emplace(entry.uid, entry.kind);
      return ++found > kFew;
    };
    const auto& tree = std::as_const(waiters->tree);
    if (search(tree.node_begin(), tree.node_end(), kind, filter, note) != nullptr)
      leads.common.insert(&kind);
  }
  return leads;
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
  user_queues_of_.clear();
  for (const auto& [uid, owner] : owners) {
    for (const auto& [agent, user_queue] : owner.user_queues) {
      for (const auto& [id, entry] : user_queue.entries_) add(entry, owner.oldest_since);
    }
  }
}

void WaitQueue::index(UserQueue& user_queue, Entry& entry) {
  const GpuRequest& request = *entry.request;
  sizes_.insert(request.memory);
  Kind kind{{}, static_cast<size_t>(request.count), request.share, entry.background, entry.waits};
  for (size_t i = 0; i < readings_.size(); ++i) kind.gpus[i] = request.accepts(readings_[i]);
  const auto shared = kinds_.try_emplace(kind).first;
  if (!shared->second) shared->second = std::make_unique<ByShare>();
  shared->second->tree.insert(&entry);
  entry.kind = &shared->first;
  entry.rank = order_ == Order::kFair ? rank_of(entry) : Duration();
  if (entry.priority != 0 && !std::exchange(user_queue.index_->reordered, true)) {
    for (const auto& [id, one] : user_queue.entries_)
      user_queue.index_->slots.insert({id, one.serial});
  }
  if (entry.promoted) promoted_.insert(entry.id);
  user_queue.index_->order.insert(&entry);
  user_queue.index_->by_kind[entry.kind].insert(&entry);
}

void WaitQueue::unindex(UserQueue& user_queue, const Entry& entry) {
  promoted_.erase(entry.id);
  user_queue.index_->order.erase(&entry);
  const auto tree = user_queue.index_->by_kind.find(entry.kind);
  tree->second.erase(&entry);
  if (tree->second.empty()) user_queue.index_->by_kind.erase(tree);
  const auto shared = kinds_.find(*entry.kind);
  shared->second->tree.erase(&entry);
  if (shared->second->tree.empty()) kinds_.erase(shared);
}

void WaitQueue::add(const Waiter& waiter, Duration now) {
  Owner& owner = owners_[waiter.uid];
  const bool own_user_queue =
      order_ == Order::kFair &&
      (owner.user_queues.size() < kMostUserQueues || owner.user_queues.contains(waiter.agent));
  const auto named =
      owner.user_queues.try_emplace(std::string(own_user_queue ? waiter.agent : "")).first;
  UserQueue& user_queue = named->second;
  Entry& entry =
      user_queue.entries_
          .emplace_hint(user_queue.entries_.end(), waiter.id, Entry{waiter, nullptr, {}, ++serial_})
          ->second;
  user_queues_of_[waiter.id] = named;
  if (user_queue.index_->reordered) user_queue.index_->slots.insert({entry.id, entry.serial});
  index(user_queue, entry);
  if (owner.oldest == nullptr) owner.oldest_since = owner.served_at = now;
  if (owner.oldest == nullptr || entry.id < owner.oldest->id) owner.oldest = &entry;
}

void WaitQueue::update(const Waiter& waiter) {
  UserQueue& user_queue = user_queues_of_.at(waiter.id)->second;
  Entry& entry = user_queue.entries_.at(waiter.id);
  unindex(user_queue, entry);
  static_cast<Waiter&>(entry) = waiter;
  index(user_queue, entry);
}

void WaitQueue::remove(JobId id, bool started, Duration now) {
  const auto named = user_queues_of_.extract(id).mapped();
  UserQueue& user_queue = named->second;
  const Entry& entry = user_queue.entries_.at(id);
  const UserId uid = entry.uid;
  Owner& owner = owners_.at(uid);
  if (started) owner.served_at = now;
  const bool was_oldest = owner.oldest == &entry;

  // A job that starts uses up the slot that it stood in. One that is withdrawn takes its own along.
  auto& slots = user_queue.index_->slots;
  if (user_queue.index_->reordered && (started || !slots.erase(std::pair(id, entry.serial))))
    slots.erase(slots.find_by_order(user_queue.index_->order.order_of_key(&entry)));
  unindex(user_queue, entry);
  user_queue.entries_.erase(id);
  if (user_queue.entries_.empty()) owner.user_queues.erase(named);
  if (owner.user_queues.empty()) return (void)owners_.erase(uid);
  if (!was_oldest) return;
  owner.oldest = nullptr;
  owner.oldest_since = now;
  for (const auto& [agent, other] : owner.user_queues) {
    const Entry& first = other.entries_.begin()->second;
    if (owner.oldest == nullptr || first.id < owner.oldest->id) owner.oldest = &first;
  }
}

const Entry* WaitQueue::find(JobId id) const {
  const auto named = user_queues_of_.find(id);
  return named == user_queues_of_.end() ? nullptr : &named->second->second.entries_.at(id);
}

}  // namespace gl
