#include "sched/pass.h"

#include <algorithm>

namespace gl {

bool Scheduler::Pass::is_cut_off(const Cutoffs& cutoffs, const Kind& kind, Duration length) {
  const auto cutoff = cutoffs.find(&kind);
  return cutoff != cutoffs.end() && length >= cutoff->second;
}

Scheduler::Pass::Pass(const Scheduler& scheduler, Memory memory, const Pool& pool, Duration now)
    : scheduler_(scheduler),
      policy_(scheduler.policy_),
      memory_(std::move(memory)),
      pool_(pool),
      now_(now),
      timeline_(pool, now),
      filler_(pool, now, policy_.preempt_grace),
      ordering_(scheduler_.queue_, policy_, scheduler_.shares_, now,
                timeline_.weight(timeline_.in_service().count(), 0)),
      cpu_ordering_(scheduler_.cpu_queue_, policy_, scheduler_.shares_, now,
                    weight_without_gpus(pool.host)),
      filler_ordering_(scheduler_.filler_queue_, policy_, scheduler_.shares_, now,
                       timeline_.weight(timeline_.in_service().count(), 0)),
      last_shared_start_(pool.gpus.size(), -kNever) {
  for (const Lease& lease : pool.leases) {
    if (!lease.preemptible) timeline_.take(lease, lease.due);
    count_holder(lease);
  }
  review_earmarks();
  lay_bookings();
  start_bookings();
  resume_delayed();
  serve_cpu_front();
  take_turns();
  backfill();
  serve_cpu_queue();
  for (const Timeline::Claim& claim : timeline_.claims()) {
    if (timeline_.any_room_for(scheduler_.find(claim.waiter)->need()))
      decisions_.idle_for.push_back(claim.waiter);
    if (!claim.awaits_host()) continue;
    if (decisions_.awaiting_host.empty()) preempt_neighbours(claim);
    decisions_.awaiting_host.push_back(claim.waiter);
  }
  start_filler();
}

bool Scheduler::Pass::is_skipped(JobId id) const {
  return settled_.contains(id) || scheduler_.suspended_.contains(id);
}

bool Scheduler::Pass::was_in_front(JobId id) const {
  return std::count(memory_.front.begin(), memory_.front.end(), id) > 0;
}

Weight Scheduler::Pass::weight(const Entry& entry) const {
  return timeline_.weight(entry.kind->count, entry.request->booking());
}

void Scheduler::Pass::count_holder(const Lease& lease) {
  const Weight amount = timeline_.weight(lease.gpus.size(), lease.share);
  for (const size_t gpu : lease.gpus) {
    if (lease.share > 0 && !lease.is_ending)
      last_shared_start_[gpu] = std::max(last_shared_start_[gpu], lease.started);
  }
  if (lease.preemptible) return filler_ordering_.add_holder(lease, amount);
  leases_.push_back(&lease);
  if (lease.gpus.empty() && lease.host.cpus > 0)
    return cpu_ordering_.add_holder(lease, weight_without_gpus(lease.host));
  ordering_.add_holder(lease, amount);
  if (scheduler_.caps_.contains(lease.uid))
    capped_[lease.uid].emplace(std::clamp(lease.due, now_, kNever), amount);
}

// ---- Users' limits

/// When enough of its owner's jobs will have ended for their limit; -kNever if none need to.
Duration Scheduler::Pass::within_cap_at(const Entry& entry) const {
  const auto cap = scheduler_.cap_of(entry.uid);
  Weight excess = cap ? ordering_.held_by(entry.uid) + weight(entry) - *cap * kWholeGpu : 0;
  if (excess <= 0) return -kNever;
  if (!capped_.contains(entry.uid)) return kNever;
  for (const auto& [due, amount] : capped_.at(entry.uid)) {
    if ((excess -= amount) <= 0) return due;
  }
  return kNever;
}

/// How much more the user may take for this long, leaving enough for the first waiter if that is
/// theirs.
Weight Scheduler::Pass::allowance(UserId uid, Duration length) const {
  const auto cap = scheduler_.caps_.find(uid);
  if (cap == scheduler_.caps_.end()) return std::numeric_limits<Weight>::max();
  const Weight left = cap->second * kWholeGpu - ordering_.held_by(uid);
  // Hold back the user's small jobs, which could otherwise keep an overdue large job over the limit
  // for ever.
  const WaitQueue::Owner& owner = scheduler_.queue_.owners().at(uid);
  const Weight oldest = weight(*owner.oldest);
  if (ordering_.is_overdue(owner) && !is_skipped(owner.oldest->id) && oldest > left &&
      oldest <= cap->second * kWholeGpu)
    return 0;
  const Duration delay = filler_.empty() ? Duration() : policy_.preempt_grace;
  const bool ends_in_time =
      decisions_.is_promised && now_ + delay + length <= decisions_.first_starts_by;
  return first_ != nullptr && first_->uid == uid && !ends_in_time ? left - weight(*first_) : left;
}

/// A filter for the user's jobs that pass `test` and stay within the user's GPU limit.
template <typename Test>
WaitQueue::Filter Scheduler::Pass::filter_for(UserId uid, Test test) const {
  const Weight briefly = allowance(uid, {});
  if (briefly <= 0) return nullptr;
  return [this, test, uid, briefly, lastingly = allowance(uid, kNever)](
             const Kind& kind, Bytes share, Duration length) {
    return !is_paused(kind) && test(kind, share, length) &&
           timeline_.weight(kind.count, share) <=
               (briefly == lastingly ? briefly : allowance(uid, length));
  };
}

// ---- Whose turn it is

const WaitQueue::Entry* Scheduler::Pass::find(const Ordering::FilterFor& filters) const {
  return ordering_.first(filters,
                         [this](JobId id) { return is_skipped(id) || id == decisions_.first; });
}

/// The next waiter that can do without the GPUs that earlier ones compete for. Nobody knows when
/// outside use, a fault or a long-running job will end, so no GPU idles for them.
const WaitQueue::Entry* Scheduler::Pass::find_next() const {
  const auto worth_keeping_for = [this](const Kind& kind, Bytes share, Duration length) {
    if (is_cut_off(passed_, kind, length)) return false;
    const Need need{kind.gpus & ~contested_, kind.count, share, length, kind.host};
    if (!kind.waits) return timeline_.fits(need, now_);
    return timeline_.large_enough(need).count() >= need.count && pool_.host.covers(kind.host) &&
           !is_outlasted(kind, share);
  };
  // Nearly every waiter passes until one has been ruled out, so a survey pays only after that.
  std::optional<WaitQueue::Candidates> candidates;
  if (first_ != nullptr || !passed_.empty())
    candidates = scheduler_.queue_.survey(worth_keeping_for);
  const Entry* first = find([&](UserId uid) {
    return !candidates || candidates->has(uid) ? filter_for(uid, worth_keeping_for) : nullptr;
  });
  if ((first != nullptr && first->promoted) || policy_.order != Order::kFifo || first_ != nullptr)
    return first;
  // A promise holds against jobs that join the queue ahead of it, as one that is released does.
  for (const JobId id : memory_.front) {
    const Entry* ahead = scheduler_.queue_.find(id);
    if (ahead == nullptr || is_skipped(id) || is_paused(*ahead->kind)) continue;
    if (first != nullptr && first->uid == ahead->uid && first->priority > ahead->priority) break;
    // Its owner's short jobs may have taken it over their limit for the time being.
    if (worth_keeping_for(*ahead->kind, ahead->request->booking(), ahead->length) &&
        within_cap_at(*ahead) < kNever)
      return ahead;
  }
  return first;
}

/// In the last moments before a promise, preempting more filler would take longer than waiting.
Need Scheduler::Pass::need_in_turn(const Entry& entry) const {
  const Need need = entry.need();
  if (filler_.empty() || first_ != nullptr || !was_in_front(entry.id)) return need;
  const Need sparing = need.on(filler_.soon_clear_for(need.share, timeline_));
  return timeline_.earliest(sparing, now_) < now_ + policy_.preempt_grace ? sparing : need;
}

void Scheduler::Pass::take_turns() {
  while (const Entry* next = (timeline_.in_service() & ~contested_).any() ? find_next() : nullptr) {
    const Need need = need_in_turn(*next);
    if (within_cap_at(*next) != -kNever || !try_start(*next, need))
      keep_for(*next, need.on(~contested_));
  }
  if (first_ == nullptr) remember_front(false);
}

/// The next waiter that can start without delaying those that GPUs are kept for.
const WaitQueue::Entry* Scheduler::Pass::find_backfill(const Cutoffs& misfits) const {
  const auto fits = [&](const Kind& kind, Bytes share, Duration length) {
    return timeline_.fits({kind.gpus, kind.count, share, length, kind.host}, now_) &&
           !is_cut_off(misfits, kind, length);
  };
  const WaitQueue::Candidates candidates = scheduler_.queue_.survey(fits);
  if (candidates.rare.empty()) return nullptr;
  return find([&](UserId uid) -> WaitQueue::Filter {
    if (!candidates.has(uid)) return nullptr;
    return filter_for(uid, [&, uid](const Kind& kind, Bytes share, Duration length) {
      return candidates.has(uid, kind) && fits(kind, share, length);
    });
  });
}

void Scheduler::Pass::backfill() {
  Cutoffs misfits;
  while (const Entry* later = timeline_.any_room() ? find_backfill(misfits) : nullptr) {
    if (!try_start(*later, later->need())) misfits[later->kind] = later->length;
  }
}

// ---- Starting

void Scheduler::Pass::resume_delayed() {
  for (const Start& earlier : std::exchange(memory_.delayed, {})) {
    const Entry& entry = *scheduler_.find(earlier.id);
    // Filler that even SIGKILL does not end must not keep the waiter from other GPUs.
    const auto is_stuck = [&](const Lease& lease) {
      return lease.preemptible && lease.is_ending && lease.due > lease.started &&
             lease.due + kSlack < now_ &&
             ((set_of(lease.gpus) & set_of(earlier.gpus)).any() || lease.host.meets(entry.host));
    };
    if (is_skipped(entry.id) || is_paused(*entry.kind) ||
        std::any_of(pool_.leases.begin(), pool_.leases.end(), is_stuck) ||
        !try_start(entry, entry.need().on(set_of(earlier.gpus))))
      continue;
    if (memory_.delayed.empty() || memory_.delayed.back().id != entry.id)
      memory_.delayed.push_back(earlier);
  }
}

/// When a sharing job may start on these GPUs.
Duration Scheduler::Pass::staggered(const std::vector<size_t>& gpus) const {
  Duration start = now_;
  for (const size_t gpu : gpus)
    start = std::max(start, last_shared_start_[gpu] + policy_.stagger.value_or(-kNever));
  return start;
}

Start Scheduler::Pass::start_on(const Entry& entry, std::vector<size_t> gpus) const {
  const Strings& named = entry.request->ids;
  std::stable_sort(gpus.begin(), gpus.end(), [&](size_t a, size_t b) {
    const auto place = [&](size_t gpu) {
      return std::find(named.begin(), named.end(), pool_.gpus[gpu].reading->names.uuid);
    };
    return place(a) < place(b);
  });
  return {entry.id, std::move(gpus)};
}

/// A job that has to wait for its GPUs ends that much later, and must still fit then.
bool Scheduler::Pass::try_start(const Entry& entry, const Need& need) {
  if (!timeline_.fits(need, now_)) return false;
  const auto need_for = [&](const Filler::Way& way) {
    return need.on(way.gpus).longer_by(way.by - now_);
  };
  const auto way = filler_.make_way(need.share, timeline_, [&](const Filler::Way& one) {
    return timeline_.fits(need_for(one), now_) &&
           (timeline_.host_for(need.count).free_now() - one.host).covers(need.host);
  });
  if (!way) return false;
  const std::vector<size_t> gpus = timeline_.choose(need_for(*way), now_);
  const std::vector<JobId> leaving = filler_.leaving_from(*way, set_of(gpus), need.host);
  const Duration by = std::max(way->by, need.share > 0 ? staggered(gpus) : now_);
  const Need taken = need.on(set_of(gpus)).longer_by(by - now_);
  if (!timeline_.fits(taken, now_)) return false;

  timeline_.place(taken, gpus, now_);
  settled_.insert(entry.id);
  Lease& lease =
      new_leases_.emplace_back(Lease{entry.id, entry.uid, entry.agent, gpus, need.share, by,
                                     std::min(now_ + taken.length, kNever), entry.job_class});
  lease.host = need.host;
  if (!gpus.empty() && !need.host.empty()) memory_.starting_on_host = entry.id;
  count_holder(lease);
  if (by == now_) {
    decisions_.starts.push_back(start_on(entry, gpus));
    return true;
  }
  for (const JobId id : leaving) filler_.preempt(id);
  memory_.delayed.push_back(
      decisions_.delayed.emplace_back(DelayedStart{start_on(entry, gpus), by, leaving}));
  if (by > way->by) review_by(by);
  return true;
}

}  // namespace gl
