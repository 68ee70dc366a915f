#include "sched/ordering.h"

#include <algorithm>
#include <queue>

namespace gl {
namespace {

using Entry = WaitQueue::Entry;

bool passes(const Entry& entry, const WaitQueue::Filter& filter,
            const WaitQueue::Skipped& skipped) {
  return filter && filter(*entry.kind, entry.request->booking(), entry.length) &&
         !skipped(entry.id);
}

template <typename Map>
typename Map::mapped_type value_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type() : found->second;
}

}  // namespace

void Ordering::add_holder(UserId uid, std::string_view agent, Weight weight, Duration started) {
  running_by_user_[uid].held += weight;
  if (policy_.order != Order::kFair) return;
  const double accrued = shares_.accrued(weight, started, now_);
  running_by_user_[uid].gpu_ms += accrued;
  Standing& own = running_by_agent_[{uid, std::string(agent)}];
  own = {own.gpu_ms + accrued, own.held + weight};
}

Weight Ordering::held_by(UserId uid) const { return value_in(running_by_user_, uid).held; }

Ordering::Standing Ordering::standing_of(UserId uid, const WaitQueue::Owner& owner) const {
  if (policy_.order == Order::kFifo) {
    const WaitQueue::UserQueue& user_queue = owner.user_queues.begin()->second;
    return {.first = user_queue.slot_of(user_queue.front())};
  }
  const Standing running = value_in(running_by_user_, uid);
  // Their oldest job may be one that cannot start.
  if (now_ - owner.served_at >= policy_.patience) return {-1, running.held, owner.oldest->id};
  return {running.gpu_ms + shares_.of(uid, now_), running.held, owner.oldest->id};
}

Ordering::Standing Ordering::standing_of(const Account& account,
                                         const WaitQueue::UserQueue& user_queue) const {
  const Standing running = value_in(running_by_agent_, account);
  return {running.gpu_ms + shares_.of(account, now_), running.held,
          user_queue.entries().begin()->first};
}

std::vector<const Entry*> Ordering::urgent() const {
  std::vector<const Entry*> entries;
  for (const auto& [uid, owner] : queue_.owners()) {
    if (policy_.order == Order::kFair && is_overdue(owner) && !owner.oldest->promoted)
      entries.push_back(owner.oldest);
  }
  for (const JobId id : queue_.promoted()) entries.push_back(queue_.find(id));
  std::sort(entries.begin(), entries.end(), [](const Entry* a, const Entry* b) {
    return std::tie(b->promoted, a->id) < std::tie(a->promoted, b->id);
  });
  return entries;
}

const Entry* Ordering::first_in(const WaitQueue::UserQueue& user_queue,
                                const WaitQueue::Filter& filter,
                                const WaitQueue::Skipped& skipped) const {
  const Entry* found = user_queue.first(filter, skipped);
  if (found == nullptr) return nullptr;
  // Short jobs stop passing one that has waited this long.
  const auto oldest = std::find_if(user_queue.entries().begin(), user_queue.entries().end(),
                                   [&](const auto& one) { return !skipped(one.first); });
  const Entry& aged = oldest->second;
  return now_ - aged.since >= policy_.patience && aged.priority >= found->priority &&
                 passes(aged, filter, skipped)
             ? &aged
             : found;
}

const Entry* Ordering::first_of(UserId uid, const WaitQueue::Filter& filter,
                                const WaitQueue::Skipped& skipped) const {
  const Entry* best = nullptr;
  Standing best_standing;
  for (const auto& [agent, user_queue] : queue_.owners().at(uid).user_queues) {
    const Entry* found = first_in(user_queue, filter, skipped);
    if (found == nullptr) continue;
    const Standing standing = standing_of({uid, agent}, user_queue);
    if (best == nullptr ||
        std::tie(best->priority, standing) < std::tie(found->priority, best_standing)) {
      best = found;
      best_standing = standing;
    }
  }
  return best;
}

const Entry* Ordering::first(const FilterFor& filter_for, const WaitQueue::Skipped& skipped) const {
  for (const Entry* entry : urgent()) {
    if (passes(*entry, filter_for(entry->uid), skipped)) return entry;
  }
  std::vector<std::pair<Standing, UserId>> users;
  users.reserve(queue_.owners().size());
  for (const auto& [uid, owner] : queue_.owners()) users.emplace_back(standing_of(uid, owner), uid);
  std::sort(users.begin(), users.end());

  const Entry* best = nullptr;
  std::optional<JobId> best_slot;
  for (const auto& [standing, uid] : users) {
    if (best_slot && standing.first > *best_slot) break;
    const WaitQueue::Filter filter = filter_for(uid);
    if (!filter) continue;
    if (policy_.order == Order::kFair) {
      if (const Entry* found = first_of(uid, filter, skipped)) return found;
      continue;
    }
    const WaitQueue::UserQueue& user_queue = queue_.owners().at(uid).user_queues.begin()->second;
    if (const Entry* found = user_queue.first(filter, skipped, best_slot)) {
      best = found;
      best_slot = user_queue.slot_of(*found);
    }
  }
  return best;
}

std::vector<const Entry*> Ordering::list(const Bookings& bookings, size_t most) const {
  constexpr size_t kBatch = 32;
  struct Cursor {
    const WaitQueue::UserQueue* user_queue;
    std::vector<const Entry*> next;
    Standing standing;
  };
  std::vector<std::vector<Cursor>> cursors;
  using Turn = std::pair<Standing, size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (const auto& [uid, owner] : queue_.owners()) {
    turns.emplace(standing_of(uid, owner), cursors.size());
    auto& own = cursors.emplace_back();
    for (const auto& [agent, user_queue] : owner.user_queues)
      own.push_back({&user_queue, {&user_queue.front()}, standing_of({uid, agent}, user_queue)});
  }

  std::vector<const Entry*> entries = urgent();
  const std::set<const Entry*> listed(entries.begin(), entries.end());
  while (entries.size() < most && !turns.empty()) {
    auto [standing, user] = turns.top();
    turns.pop();
    auto& own = cursors[user];
    const auto cursor = std::min_element(own.begin(), own.end(), [](const auto& a, const auto& b) {
      return std::tie(b.next.back()->priority, a.standing) <
             std::tie(a.next.back()->priority, b.standing);
    });
    const Entry& entry = *cursor->next.back();
    cursor->next.pop_back();
    if (cursor->next.empty()) cursor->next = cursor->user_queue->after(&entry, kBatch);
    if (!listed.contains(&entry)) entries.push_back(&entry);

    if (policy_.order == Order::kFair) {
      const double charge =
          shares_.accrued(bookings.weight(entry.kind->count, entry.request->booking()), {},
                          std::min<Duration>(entry.length, std::chrono::hours(24)));
      if (standing.gpu_ms < 0) standing.gpu_ms = shares_.of(entry.uid, now_);
      standing.gpu_ms += charge;
      cursor->standing.gpu_ms += charge;
    } else if (!cursor->next.empty()) {
      standing.first = cursor->user_queue->slot_of(*cursor->next.back());
    }
    if (cursor->next.empty()) own.erase(cursor);
    if (!own.empty()) turns.emplace(standing, user);
  }
  return entries;
}

}  // namespace gl
