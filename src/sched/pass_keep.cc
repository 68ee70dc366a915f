// Keeping GPUs for a waiter whose turn has come and that does not fit yet. If time limits tell when
// it will fit, it gets a claim from then on, and perhaps a promise. Otherwise it gets an earmark:
// the GPUs idle for a short time, which grows with each try that fails.
#include <algorithm>

#include "sched/pass.h"

namespace gl {

void Scheduler::Pass::review_earmarks() {
  std::erase_if(memory_.earmarks, [this](const auto& one) {
    return !scheduler_.queue_.has_kind(one.first) && !scheduler_.cpu_queue_.has_kind(one.first);
  });
  for (auto& [kind, earmark] : memory_.earmarks) {
    if (!earmark.ends || *earmark.ends > now_) continue;
    earmark = {earmark.failures + 1, std::nullopt, *earmark.ends, earmark.share};
  }
}

/// Whether jobs that have outlasted an earmark stand in the way of this kind of waiter.
bool Scheduler::Pass::is_outlasted(const Kind& kind, Bytes share) const {
  const auto earmark = memory_.earmarks.find(kind);
  if (earmark == memory_.earmarks.end()) return false;
  share = std::max(share, earmark->second.share);
  GpuSet gpus = timeline_.large_enough({kind.gpus, kind.count, share});
  std::map<size_t, Bytes> taken;
  const auto is_long_running = [&](const Lease& lease) {
    return lease.due >= kNever && lease.started < earmark->second.long_running_before;
  };
  HostAmount host = pool_.host;
  for (const Lease& neighbour : pool_.neighbours) {
    if (is_long_running(neighbour)) host = host - neighbour.host;
  }
  for (const Lease* lease : leases_) {
    if (!is_long_running(*lease)) continue;
    host = host - lease->host;
    for (const size_t gpu : lease->gpus) {
      if (lease->share == 0 || share == 0 ||
          (taken[gpu] += lease->share) + share > pool_.gpus[gpu].capacity)
        gpus[gpu] = false;
    }
  }
  return gpus.count() < kind.count || !host.covers(kind.host);
}

/// Whether it needs a GPU from a job whose limit is only the default.
bool Scheduler::Pass::rests_on_defaults(const Need& need) const {
  GpuSet gpus = timeline_.large_enough(need);
  for (const Lease* lease : leases_) {
    if (lease->job_class.gave_no_time && lease->due < kNever && !lease->is_ending)
      gpus &= ~set_of(lease->gpus);
  }
  return (gpus | timeline_.open_for(need)).count() < need.count;
}

bool Scheduler::Pass::is_delayed_by_booking(const Need& need, Duration from, Duration start) const {
  if (bookings_.empty()) return false;
  Timeline unbooked(pool_, now_);
  for (const Lease* lease : leases_) unbooked.take(*lease, lease->due);
  return unbooked.earliest(need, from) < start;
}

/// How many queued jobs could pass this waiter. All of another user's jobs count as one, so that
/// nobody gains by queueing more.
size_t Scheduler::Pass::rivals_of(const Entry& entry, const Need& need) const {
  const WaitQueue& queue = scheduler_.queue_;
  size_t most = queue.owners().size() - 1;
  for (const auto& [agent, own] : queue.owners().at(entry.uid).user_queues)
    most += own.entries().size();
  return std::min(queue.narrower_than(need.count, need.gpus), most - 1);
}

// A promise holds against every later job, so it is not made where that would undo another rule.
bool Scheduler::Pass::may_promise(const Entry& entry, bool is_firm) const {
  const bool stands_in = !scheduler_.away_.empty() && *scheduler_.away_.begin() < entry.id;
  // Jobs that need no GPU, and those inside other jobs, may take its part of the host meanwhile.
  if (stands_in || !giving_way_.empty() || !entry.host.empty()) return false;
  if (policy_.strict || entry.promoted) return true;
  // On a machine with one GPU, nobody holds a GPU when it comes free, so the even share favours
  // nobody. Only a promise then gets a job past a sweep.
  if (timeline_.in_service().count() == 1 && entry.job_class.sweep == 0) return true;
  const auto& queues = scheduler_.queue_.owners().at(entry.uid).user_queues;
  const auto is_waiting = [this](const auto& one) { return !settled_.contains(one.second.id); };
  size_t waiting = 0;
  for (const auto& [agent, user_queue] : queues) {
    const auto& entries = user_queue.entries();
    for (auto one = entries.begin(); one != entries.end() && waiting < 2; ++one)
      waiting += is_waiting(*one) ? 1 : 0;
  }
  return (is_firm && waiting == 1) || !ordering_.could_be_passed(entry.uid, weight(entry));
}

void Scheduler::Pass::keep_for(const Entry& entry, const Need& need) {
  const bool was_promised =
      first_ == nullptr && policy_.order == Order::kFifo && was_in_front(entry.id);
  const bool is_overdue = now_ - entry.since >= policy_.keep_after;
  const Duration from = std::max(within_cap_at(entry), now_);
  Duration latest = timeline_.earliest(need, from);
  if (latest == now_) {
    // It would fit but for the wait for filler, or for a staggered start.
    latest = timeline_.earliest(need, now_ + longest_delay());
  }
  const bool is_firm = !rests_on_defaults(need);
  const bool must_pay = !is_firm && need.count > 1 && !was_promised && !is_overdue &&
                        !policy_.strict && !entry.promoted;
  if (!entry.waits || (!was_promised && is_delayed_by_booking(need, from, latest))) {
    // It does not count as first, or nobody would be protected in the days before the booking.
    passed_[entry.kind] = entry.length;
    if (entry.waits && !must_pay && entry.length < kNever && latest - now_ < policy_.keep_after &&
        timeline_.fits(need, latest)) {
      const std::vector<size_t> gpus = timeline_.choose(need, latest);
      timeline_.place(need.gpus_alone(), gpus, latest);
      after_bookings_.push_back(
          {entry.id, set_of(gpus), 0, need.share, latest, latest + entry.length});
    }
    return;
  }

  if (must_pay) {
    const Stakes stakes{
        need.on(timeline_.large_enough(need)), now_ - entry.since,
        std::min(scheduler_.run_times_.expected(entry.job_class).value_or(Duration()),
                 entry.length),
        rivals_of(entry, need), scheduler_.arrivals_per_ms(now_)};
    const auto time =
        time_worth_keeping(stakes, leases_, scheduler_.run_times_, now_, policy_.first_earmark);
    if (!time) {
      passed_[entry.kind] = Duration();
      giving_way_.insert(entry.kind);
      return;
    }
    if (latest < kNever) {
      review_by(now_ + std::max(*time / 16, std::min(*time, policy_.first_earmark)));
      trials_.insert(entry.id);
      return claim(entry, {entry.id, stakes.need.gpus, 0, 0, std::min(now_ + *time, latest)});
    }
  }
  if (latest == kNever) return earmark(entry, need);

  const GpuSet gpus = timeline_.free_for(need, latest);
  Timeline::Claim kept{entry.id,   gpus,   gpus.count() - need.count,
                       need.share, latest, std::min(latest + need.length, kNever)};
  if (memory_.earmarks.contains(*entry.kind)) memory_.earmarks[*entry.kind].ends.reset();
  if (first_ == nullptr) {
    is_first_firm_ = is_firm;
    decisions_.is_promised = policy_.order == Order::kFifo &&
                             !(policy_.stagger && need.share > 0) &&
                             (was_promised || may_promise(entry, is_firm));
    decisions_.first_starts_by =
        decisions_.is_promised ? clear_ahead(entry.id, need, kept) : latest;
  }
  claim(entry, kept);
}

Duration Scheduler::Pass::end_of_earmark(const Entry& entry) {
  constexpr int kMostGrowths = 10;
  Earmark& earmark = memory_.earmarks[*entry.kind];
  earmark.share = entry.request->booking();
  const Duration ends = earmark.ends.value_or(
      now_ + policy_.first_earmark * (1 << 2 * std::min(earmark.failures, kMostGrowths)));
  earmark.ends = ends;
  review_by(ends);
  trials_.insert(entry.id);
  return ends;
}

void Scheduler::Pass::earmark(const Entry& entry, const Need& need) {
  // An earmark begins with the first GPU that idles.
  if (!timeline_.any_room_for(need)) return claim(entry, {entry.id});
  const GpuSet open = timeline_.open_for(need);
  if (!need.host.empty() && open.count() >= need.count)
    return claim(entry, {entry.id, open, open.count() - need.count, 0, end_of_earmark(entry)});
  claim(entry, {entry.id, timeline_.large_enough(need), 0, 0, end_of_earmark(entry)});
}

void Scheduler::Pass::claim(const Entry& entry, Timeline::Claim kept) {
  if (kept.gpus.any() && !entry.host.empty()) {
    kept.host = entry.host;
    // Jobs with no GPU could otherwise take turns with backfill to keep it out for ever.
    kept.awaits_gpus =
        !timeline_.fits(entry.need().gpus_alone(), now_) && now_ - entry.since < policy_.keep_after;
  }
  timeline_.keep(kept);
  contested_ |= entry.kind->gpus;
  if (first_ != nullptr) return;
  first_ = &entry;
  decisions_.first = memory_.kept_for = entry.id;
  const bool was_promised = was_in_front(entry.id);
  remember_front(true);
  if (was_promised || decisions_.is_promised) memory_.front.push_back(entry.id);
}

void Scheduler::Pass::remember_front(bool has_first) {
  // With nobody to keep GPUs for, as while the driver hangs, a promise is still remembered.
  if (has_first) memory_.front.clear();
  for (const Lease& started : new_leases_) {
    if (!started.host.empty()) continue;  // It is promised nothing.
    std::erase(memory_.front, started.id);
    memory_.front.push_back(started.id);
  }
}

}  // namespace gl
