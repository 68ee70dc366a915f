#include "sched/scheduler.h"

#include <algorithm>

#include "sched/pass.h"

namespace gl {

// ---- The queue

void Scheduler::add(Waiter waiter, Duration now) {
  constexpr size_t kMostArrivals = 64;
  if (waiter.job_class.gave_no_time) waiter.expected = run_times_.expected(waiter.job_class);
  queue_of(waiter).add(waiter, now);
  const JobId sweep = waiter.job_class.sweep;
  if (&queue_of(waiter) != &queue_ || (sweep != 0 && std::exchange(last_sweep_, sweep) == sweep))
    return;
  if (arrivals_.size() == kMostArrivals) arrivals_.pop_front();
  arrivals_.push_back(waiter.since);
}

void Scheduler::update(Waiter waiter) {
  const WaitQueue::Entry& entry = *find(waiter.id);
  const Kind earlier = *entry.kind;
  if (waiter.job_class.gave_no_time) waiter.expected = entry.expected;
  // The GPUs that it had been given may no longer suit it.
  if (*entry.request != *waiter.request || entry.host != waiter.host)
    std::erase_if(memory_.delayed, [&](const Start& start) { return start.id == waiter.id; });
  queue_of(waiter).update(waiter);
  if (!waiter.preemptible && !queue_of(waiter).has_kind(earlier)) memory_.earmarks.erase(earlier);
  if (&queue_of(waiter) == &cpu_queue_ && waiter.promoted) memory_.cpu_front = 0;
}

void Scheduler::remove(JobId id, bool started, Duration now) {
  const WaitQueue::Entry& entry = *find(id);
  const auto [kind, share, is_filler] =
      std::tuple(*entry.kind, entry.request->booking(), entry.preemptible);
  WaitQueue& queue = queue_of(entry);
  queue.remove(id, started, now);
  suspended_.erase(id);
  std::erase(memory_.front, id);
  std::erase_if(memory_.delayed, [id](const Start& start) { return start.id == id; });
  if (memory_.kept_for == id) memory_.kept_for = 0;
  if (memory_.cpu_front == id) memory_.cpu_front = 0;
  // A waiter that was away keeps its earmark, which goes on growing when its caller is back.
  if (away_.erase(id) > 0 || is_filler) return;
  const auto earmark = memory_.earmarks.find(kind);
  if (earmark != memory_.earmarks.end() &&
      (!queue.has_kind(kind) || (started && share >= earmark->second.share)))
    memory_.earmarks.erase(earmark);
}

void Scheduler::adapt(const std::vector<PoolGpu>& gpus) {
  queue_.adapt(policy_.order, gpus);
  cpu_queue_.adapt(policy_.order, {});
  filler_queue_.adapt(policy_.order, gpus);
}

const WaitQueue::Entry* Scheduler::find(JobId id) const {
  const WaitQueue::Entry* entry = queue_.find(id);
  if (entry == nullptr) entry = cpu_queue_.find(id);
  return entry != nullptr ? entry : filler_queue_.find(id);
}

double Scheduler::arrivals_per_ms(Duration now) const {
  if (arrivals_.empty()) return 0;
  // A burst says little of the next hour.
  const Duration span = std::max<Duration>(
      now - *std::min_element(arrivals_.begin(), arrivals_.end()), std::chrono::hours(1));
  return static_cast<double>(arrivals_.size()) / static_cast<double>(span.count());
}

void Scheduler::set_suspended(JobId id, bool suspended) {
  if (suspended) {
    suspended_.insert(id);
  } else {
    suspended_.erase(id);
  }
}

void Scheduler::set_away(JobId id) {
  suspended_.insert(id);
  away_.insert(id);
}

void Scheduler::set_cap(UserId uid, std::optional<int> gpus) {
  if (gpus) {
    caps_[uid] = *gpus;
  } else {
    caps_.erase(uid);
  }
}

std::optional<int> Scheduler::cap_of(UserId uid) const {
  const auto cap = caps_.find(uid);
  return cap == caps_.end() ? std::nullopt : std::optional(cap->second);
}

// ---- Deciding

Scheduler::Pass Scheduler::make_pass(const Pool& pool, Duration now) const {
  Memory memory = memory_;
  if (!memory.delayed.empty()) Pass(*this, memory, pool, now).move_to_free_gpus(memory.delayed);
  return {*this, std::move(memory), pool, now};
}

Decisions Scheduler::decide(const Pool& pool, Duration now) {
  adapt(pool.gpus);
  Pass pass = make_pass(pool, now);
  memory_ = pass.take_memory();
  return pass.decisions();
}

Review Scheduler::review(const Pool& pool, Duration now, size_t most,
                         const std::vector<JobId>& also) const {
  return make_pass(pool, now).review(most, also);
}

// ---- What would happen if

bool Scheduler::keeps_promise(const Decisions& before, const Pool& changed, Duration now) const {
  const Decisions after = make_pass(changed, now).decisions();
  const auto has = [](const auto& starts, JobId id) {
    return std::any_of(starts.begin(), starts.end(),
                       [id](const Start& one) { return one.id == id; });
  };
  for (const DelayedStart& start : before.delayed) {
    if (!has(after.delayed, start.id)) return false;
  }
  return !before.is_promised || (after.first == before.first && after.first_starts_by &&
                                 after.first_starts_by <= before.first_starts_by);
}

std::pair<Duration, JobId> Scheduler::leeway(Pool pool, JobId id, Duration now) const {
  const auto is_it = [id](const auto& one) { return one.id == id; };
  const Pass pass = make_pass(pool, now);
  const Decisions& before = pass.decisions();
  const auto lease = std::find_if(pool.leases.begin(), pool.leases.end(), is_it);
  const auto booking = std::find_if(pool.bookings.begin(), pool.bookings.end(), is_it);
  const bool is_lease = lease != pool.leases.end();
  if (is_lease ? lease->preemptible : booking == pool.bookings.end()) return {kNever, 0};

  const GpuSet gpus = is_lease ? set_of(lease->gpus) : booking->gpus;
  Duration& due = is_lease ? lease->due : booking->due;
  const Duration end = is_lease ? lease->booked_until.value_or(due) : booking->until;
  std::pair<Duration, JobId> most{kNever, 0};
  for (const Booking& next : pass.bookings()) {
    if (next.id != id && (next.gpus & gpus).any() && next.until > end)
      most = std::min(most, {std::max(next.from - end, Duration()), next.id});
  }
  // Either the waiter can do without its GPUs, or they must be free in time.
  const Duration was_due = std::exchange(due, std::min(due + most.first, kNever));
  if (!before.is_promised || keeps_promise(before, pool, now)) return most;
  return std::min(
      most, {std::max(before.first_starts_by.value_or(now) - was_due, Duration()), before.first});
}

BookingOffer Scheduler::offer(Pool pool, Booking wanted, Duration now) const {
  const Decisions before = make_pass(pool, now).decisions();
  // One booking may begin as another ends, and then waits for that one's grace period at most.
  Pool abutting = pool;
  for (Lease& lease : abutting.leases)
    lease.due = std::min(lease.due, lease.booked_until.value_or(kNever));
  for (Booking& booking : abutting.bookings) booking.due = booking.until;
  const Pass pass = make_pass(abutting, now);
  Timeline timeline = pass.timeline();
  // A booking must not get ahead of the first waiter, unless that waiter has no time limit.
  const bool keeps_first =
      before.is_promised || (before.first_starts_by && queue_.find(before.first)->length < kNever);
  timeline.drop_claims_but(keeps_first ? before.first : 0);

  const Duration from = std::max(wanted.from, now);
  const Need need{wanted.suitable, wanted.count, wanted.share, wanted.until - from};
  if (timeline.fits(need, from)) {
    wanted.gpus = set_of(timeline.choose(need, from));
    pool.bookings.push_back(wanted);
    if (keeps_promise(before, pool, now)) return {wanted.gpus};
  }
  BookingOffer refusal;
  if (timeline.free_for(need, from).count() >= need.count) refusal.waiter = before.first;
  for (const Timeline::Claim& kept : pass.after_bookings()) {
    if (kept.from < wanted.until && from < kept.to) refusal.waiter = kept.waiter;
  }
  if (!timeline.claims().empty()) {
    const Timeline::Claim claim = timeline.claims().front();
    const Need promised{claim.gpus, claim.gpus.count() - claim.spare, claim.share,
                        claim.to - claim.from};
    timeline.drop_claims_but(0);
    timeline.place(promised, timeline.choose(promised, claim.from), claim.from);
  }
  const Need with_grace = need.longer_by(wanted.due - wanted.until);
  refusal.available = std::min(timeline.free_for(with_grace, from).count(), need.count - 1);
  refusal.earliest = timeline.earliest(with_grace, from + Timeline::kMoment);
  return refusal;
}

}  // namespace gl
