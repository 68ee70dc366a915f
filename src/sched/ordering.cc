#include "sched/ordering.h"

#include <algorithm>
#include <deque>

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

/// What counts against one of `rivals` under `fifo`: nothing, unless one more GPU would take them
/// above an even share of `total`.
Weight held_against(Weight held, Weight total, size_t rivals) {
  return rivals > 1 && held * static_cast<Weight>(rivals) >= total ? held : 0;
}

}  // namespace

void Ordering::add_holder(const Lease& lease, Weight weight) {
  const UserId uid = lease.uid;
  const Account& account =
      holders_.emplace_back(Holder{{uid, std::string(lease.agent)}, weight, lease.started}).account;
  const double accrued =
      policy_.order == Order::kFair ? shares_.accrued(weight, lease.started, now_) : 0;
  Weight& least = least_to_end_.try_emplace(uid, kWholeGpu).first->second;
  least = std::min(least, lease.job_class.sweep != 0 ? 0 : weight);
  for (Standing* standing : {&running_by_user_[uid], &running_by_agent_[account]}) {
    standing->gpu_ms += accrued;
    standing->held += weight;
  }
}

Weight Ordering::held_by(UserId uid) const { return value_in(running_by_user_, uid).held; }

/// A user who holds the whole machine will hold less by the next turn, as one of their jobs must
/// end first. A sweep does not count as ending, because its tasks follow each other.
Weight Ordering::held_at_next_turn(UserId uid, Weight held) const {
  return std::min(held, machine_ - value_in(least_to_end_, uid));
}

size_t Ordering::active_users() const {
  return queue_.owners().size() +
         std::count_if(running_by_user_.begin(), running_by_user_.end(),
                       [this](const auto& user) { return !queue_.owners().contains(user.first); });
}

bool Ordering::could_be_passed(UserId uid, Weight wanted) const {
  const Weight left = value_in(least_to_end_, uid) == 0 ? machine_ : machine_ - wanted;
  return held_against(std::min(held_by(uid), left), machine_, active_users() + 1) > 0;
}

Ordering::Standing Ordering::standing_of(UserId uid, const WaitQueue::Owner& owner,
                                         size_t users) const {
  const Standing running = value_in(running_by_user_, uid);
  // Judged by the user's last start, as their oldest job may be one that cannot start.
  const bool is_neglected = now_ - owner.served_at >= policy_.patience;
  if (policy_.order == Order::kFifo)
    return {0,
            is_neglected ? 0 : held_against(held_at_next_turn(uid, running.held), machine_, users),
            owner.first_slot()};
  return {is_neglected ? -1 : running.gpu_ms + shares_.of(uid, now_), running.held,
          owner.oldest->turn()};
}

Ordering::Standing Ordering::standing_of(const Account& account, const WaitQueue::Owner& owner,
                                         const WaitQueue::UserQueue& user_queue) const {
  const Standing running = value_in(running_by_agent_, account);
  if (policy_.order == Order::kFair) {
    return {running.gpu_ms + shares_.of(account, now_), running.held,
            user_queue.entries().begin()->first};
  }
  // A user's agents share what that user holds, and the GPU that is to be given.
  return {.held = held_against(held_at_next_turn(account.first, running.held),
                               std::min(held_by(account.first) + kWholeGpu, machine_),
                               owner.user_queues.size())};
}

std::vector<const Entry*> Ordering::urgent() const {
  std::vector<const Entry*> entries;
  for (const auto& [uid, owner] : queue_.owners()) {
    if (!is_overdue(owner) || owner.oldest->promoted) continue;
    // Under `fifo`, only the even share can have kept it back.
    const bool has_rivals = active_users() > 1 || owner.user_queues.size() > 1;
    if (policy_.order == Order::kFair ||
        (has_rivals && held_by(uid) > 0 && owner.slot_of(*owner.oldest) == owner.first_slot()))
      entries.push_back(owner.oldest);
  }
  for (const JobId id : queue_.promoted()) entries.push_back(queue_.find(id));
  std::sort(entries.begin(), entries.end(), [](const Entry* a, const Entry* b) {
    return std::pair(b->promoted, a->turn()) < std::pair(a->promoted, b->turn());
  });
  return entries;
}

const Entry* Ordering::first_in(const WaitQueue::UserQueue& user_queue,
                                const WaitQueue::Filter& filter, const WaitQueue::Skipped& skipped,
                                const Entry* bound) const {
  const Entry* found = user_queue.first(filter, skipped, bound);
  if (found == nullptr || policy_.order == Order::kFifo) return found;
  // Short jobs stop passing one that has waited this long.
  const auto oldest = std::find_if(user_queue.entries().begin(), user_queue.entries().end(),
                                   [&](const auto& one) { return !skipped(one.second.id); });
  const Entry& aged = oldest->second;
  return now_ - aged.since >= policy_.patience && aged.priority >= found->priority &&
                 passes(aged, filter, skipped)
             ? &aged
             : found;
}

/// `before_slot` only saves work: a job from a later slot may still be returned.
const Entry* Ordering::first_of(UserId uid, const WaitQueue::Filter& filter,
                                const WaitQueue::Skipped& skipped,
                                std::optional<Turn> before_slot) const {
  const WaitQueue::Owner& owner = queue_.owners().at(uid);
  // An agent's later job may go before another agent's earlier one.
  if (owner.user_queues.size() > 1 && held_by(uid) > 0) before_slot.reset();
  const Entry* best = nullptr;
  Standing best_standing;
  for (const auto& [agent, user_queue] : owner.user_queues) {
    const Entry* found = first_in(user_queue, filter, skipped,
                                  before_slot ? owner.at_slot(*before_slot, user_queue) : nullptr);
    if (found == nullptr) continue;
    Standing standing = standing_of({uid, agent}, owner, user_queue);
    if (policy_.order == Order::kFifo) standing.first = found->turn();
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
  const size_t active = active_users();
  for (const auto& [uid, owner] : queue_.owners())
    users.emplace_back(standing_of(uid, owner, active), uid);
  std::sort(users.begin(), users.end());

  const Entry* best = nullptr;
  Standing best_standing;
  for (auto [standing, uid] : users) {
    if (best != nullptr && best_standing < standing) break;
    const WaitQueue::Filter filter = filter_for(uid);
    const auto before_slot = best != nullptr ? std::optional(best_standing.first) : std::nullopt;
    const Entry* found = filter ? first_of(uid, filter, skipped, before_slot) : nullptr;
    if (found == nullptr) continue;
    if (policy_.order == Order::kFair) return found;
    standing.first = queue_.owners().at(uid).slot_of(*found);
    if (best == nullptr || standing < best_standing)
      std::tie(best, best_standing) = std::tie(found, standing);
  }
  return best;
}

/// Plays the order forward. Under `fair` each job is charged to its owner as it is listed. Under
/// `fifo` jobs are taken to end in the order that they started, which gives what each user holds.
class Ordering::Lister {
 public:
  Lister(const Ordering& ordering, const Timeline& timeline, const LengthOf& length_of)
      : ordering_(ordering),
        timeline_(timeline),
        length_of_(length_of),
        is_fair_(ordering.policy_.order == Order::kFair),
        active_(ordering.active_users()) {
    for (const auto& [uid, owner] : ordering.queue_.owners()) {
      User& user = users_[uid] = {&owner, owner.user_queues.size()};
      for (const auto& [name, user_queue] : owner.user_queues) {
        user.agents.push_back(
            {&user_queue,
             {&user_queue.front()},
             is_fair_ ? ordering.standing_of({uid, name}, owner, user_queue) : Standing()});
      }
      turns_.emplace(is_fair_ ? ordering.standing_of(uid, owner, active_)
                              : Standing{.first = owner.first_slot()},
                     &user);
    }
    std::vector<Holder> holders = ordering.holders_;
    std::stable_sort(holders.begin(), holders.end(),
                     [](const Holder& a, const Holder& b) { return a.started < b.started; });
    for (const auto& [account, weight, started] : holders) {
      User& user = users_[account.first];
      const auto agent = std::find_if(
          user.agents.begin(), user.agents.end(),
          [&, &name = account.second](const Agent& one) { return one.next.back()->agent == name; });
      hold({&user, agent == user.agents.end() ? nullptr : &*agent, weight});
    }
  }

  /// Null when all have been listed.
  const Entry* next() {
    constexpr size_t kBatch = 32;
    if (turns_.empty()) return nullptr;
    make_room(kWholeGpu);
    auto turn = turns_.extract(next_user());
    auto& [standing, user] = turn.value();
    Agent& agent = next_agent(*user);
    const Entry& entry = *agent.next.back();
    agent.next.pop_back();
    if (agent.next.empty()) agent.next = agent.queue->after(&entry, kBatch);
    if (agent.next.empty() && --user->waiting_agents == 0) --active_;

    const Weight weight = entry.kind->count == 0 && !entry.preemptible
                              ? weight_without_gpus(entry.host)
                              : timeline_.weight(entry.kind->count, entry.request->booking());
    if (is_fair_) {
      const double charge = ordering_.shares_.accrued(
          weight, {}, std::min<Duration>(length_of_(entry), std::chrono::hours(24)));
      if (standing.gpu_ms < 0) standing.gpu_ms = ordering_.shares_.of(entry.uid, ordering_.now_);
      standing.gpu_ms += charge;
      agent.standing.gpu_ms += charge;
    } else {
      make_room(weight);
      hold({user, &agent, weight});
    }
    if (user->waiting_agents == 0) return &entry;
    if (!is_fair_) standing.first = user->owner->slot_of(*next_agent(*user).next.back());
    turns_.insert(std::move(turn));
    return &entry;
  }

  [[nodiscard]] bool is_newcomers_turn() {
    make_room(kWholeGpu);
    if (turns_.empty()) return true;
    const Standing& next = turns_.begin()->first;
    if (is_fair_) return std::pair(next.gpu_ms, next.held) > std::pair(0.0, Weight{0});
    return std::all_of(turns_.begin(), turns_.end(), [this](const auto& turn) {
      return held_against(turn.second->held, ordering_.machine_, active_ + 1) > 0;
    });
  }

 private:
  struct Agent {
    const WaitQueue::UserQueue* queue = nullptr;
    std::vector<const Entry*> next;  ///< The nearest is last.
    Standing standing;
    Weight held = 0;
  };
  struct User {
    const WaitQueue::Owner* owner = nullptr;
    size_t waiting_agents = 0;
    std::vector<Agent> agents;
    Weight held = 0;
  };
  struct Holding {
    User* user = nullptr;
    Agent* agent = nullptr;
    Weight weight = 0;
  };
  struct ByStanding {
    bool operator()(const auto& a, const auto& b) const { return a.first < b.first; }
  };
  using Turns = std::multiset<std::pair<Standing, User*>, ByStanding>;

  void count(const Holding& holding, Weight sign) {
    held_ += sign * holding.weight;
    holding.user->held += sign * holding.weight;
    if (holding.agent != nullptr) holding.agent->held += sign * holding.weight;
  }

  void hold(const Holding& holding) { count(running_.emplace_back(holding), 1); }

  void make_room(Weight wanted) {
    for (; !running_.empty() && held_ + wanted > ordering_.machine_; running_.pop_front())
      count(running_.front(), -1);
  }

  [[nodiscard]] Turns::const_iterator next_user() const {
    auto best = turns_.begin();
    Weight least = std::numeric_limits<Weight>::max();
    for (auto turn = turns_.begin(); !is_fair_ && turn != turns_.end() && least > 0; ++turn) {
      const Weight against = held_against(turn->second->held, ordering_.machine_, active_);
      if (against < least) std::tie(best, least) = std::tie(turn, against);
    }
    return best;
  }

  Agent& next_agent(User& user) const {
    const auto key = [&](const Agent& agent) {
      if (agent.next.empty()) return std::tuple(true, int64_t{0}, Standing());
      const Entry& entry = *agent.next.back();
      const Weight against = held_against(agent.held, user.held + kWholeGpu, user.waiting_agents);
      return std::tuple(false, -int64_t{entry.priority},
                        is_fair_ ? agent.standing : Standing{0, against, entry.turn()});
    };
    return *std::min_element(user.agents.begin(), user.agents.end(),
                             [&](const Agent& a, const Agent& b) { return key(a) < key(b); });
  }

  const Ordering& ordering_;
  const Timeline& timeline_;
  const LengthOf& length_of_;
  bool is_fair_;
  size_t active_;
  std::map<UserId, User> users_;
  Turns turns_;
  std::deque<Holding> running_;
  Weight held_ = 0;
};

Ordering::Listing Ordering::list(const Timeline& timeline, const LengthOf& length_of,
                                 size_t most) const {
  Listing listing{urgent()};
  auto& [entries, before_newcomer] = listing;
  const std::set<const Entry*> listed(entries.begin(), entries.end());
  Lister lister(*this, timeline, length_of);
  while (entries.size() < most) {
    if (before_newcomer == SIZE_MAX && lister.is_newcomers_turn()) before_newcomer = entries.size();
    const Entry* entry = lister.next();
    if (entry == nullptr) break;
    if (!listed.contains(entry)) entries.push_back(entry);
  }
  return listing;
}

}  // namespace gl
