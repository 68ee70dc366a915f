// Bookings, and the filler that uses whatever idles until a booking or a waiter needs it.

#include <algorithm>

#include "sched/gpu_choice.h"
#include "sched/pass.h"

namespace gl {

/// The booking's GPUs that a job may still be on when it begins, as after `extend --force`.
GpuSet Scheduler::Pass::overrun_gpus(const Booking& booking) const {
  GpuSet gpus;
  for (const Lease* lease : leases_) {
    if (!lease->is_ending && (lease->share == 0 || booking.share == 0) &&
        lease->booked_until.value_or(lease->due) > booking.from + kSlack)
      gpus |= set_of(lease->gpus);
  }
  return gpus;
}

/// Puts them on the timeline, but for those whose time has come.
void Scheduler::Pass::lay_bookings() {
  GpuSet gone;
  for (size_t i = 0; i < pool_.gpus.size(); ++i) {
    const GpuState state = pool_.gpus[i].state;
    gone[i] = state == GpuState::kDrained || state == GpuState::kFailed;
  }
  bookings_ = pool_.bookings;
  for (Booking& booking : bookings_) {
    booking.gpus &= ~(gone | overrun_gpus(booking));
    if (self_.queue_.find(booking.id) == nullptr)
      timeline_.take(booking.gpus, booking.share, booking.from, booking.due);
  }
  for (Booking& booking : bookings_) {
    if (self_.queue_.find(booking.id) != nullptr) continue;
    const Duration from = std::max(booking.from, now_);
    const Need missing{booking.suitable & ~booking.gpus, booking.count - booking.gpus.count(),
                       booking.share, booking.due - from};
    if (missing.count == 0 || !timeline_.fits(missing, from)) continue;
    const std::vector<size_t> stand_ins = timeline_.choose(missing, from);
    timeline_.place(missing, stand_ins, from);
    booking.gpus |= set_of(stand_ins);
  }
}

void Scheduler::Pass::start_bookings() {
  const auto need_of = [this](const Booking& booking) {
    return Need{booking.suitable, booking.count, booking.share,
                std::max(booking.until - now_, Timeline::kMoment)};
  };
  std::vector<const Booking*> late;
  for (const Booking& booking : bookings_) {
    const Entry* entry = self_.queue_.find(booking.id);
    if (entry == nullptr || try_start(*entry, need_of(booking).on(booking.gpus))) continue;
    late.push_back(&booking);
  }
  for (const Booking* booking : late) {
    // It waits for jobs that are ending on its own GPUs, as the others may be promised.
    const bool takes_any = (booking->gpus & timeline_.in_service()).count() < booking->count ||
                           now_ - booking->from > longest_delay() + kSlack;
    // From a moment later, which leaves them to filler alone.
    if (!takes_any || !try_start(*self_.queue_.find(booking->id), need_of(*booking)))
      timeline_.take(booking->gpus, booking->share, now_ + Timeline::kMoment, booking->due);
  }
  for (const Booking& booking : bookings_) {
    if (settled_.contains(booking.id)) continue;
    settled_.insert(booking.id);
    if ((booking.gpus & timeline_.in_service()).count() < booking.count) continue;
    Timeline::Claim own{booking.id, booking.gpus, 0, booking.share, booking.from};
    clear_ahead(booking.id, {booking.gpus, booking.gpus.count()}, own);
  }
}

/// Preempts filler early enough for the waiter to have the claim's GPUs on time. If it does, it
/// narrows the claim to those that it has cleared. Returns when they are free.
Duration Scheduler::Pass::clear_ahead(JobId waiter, const Need& need, Timeline::Claim& claim) {
  /// For the timer to fire, and the driver to let go.
  constexpr Duration kLead = std::chrono::seconds(1);
  if (filler_.empty() && self_.filler_queue_.size() == 0) return claim.from;
  if (const Duration begin = claim.from - policy_.preempt_grace - kLead; begin > now_) {
    review_by(begin);
    return claim.from;
  }
  const auto way = filler_.make_way(0, timeline_, [&](const Filler::Way& one) {
    return (one.gpus & claim.gpus).count() >= need.count;
  });
  if (!way) return claim.from;
  if (claim.spare > 0)
    claim.gpus = set_of(timeline_.choose(need.on(claim.gpus & way->gpus), claim.from));
  claim.spare = 0;
  cleared_ |= claim.gpus;
  for (const JobId id : filler_.leaving_from(*way, claim.gpus)) {
    if (filler_.preempt(id)) decisions_.preemptions.push_back({id, waiter});
  }
  return std::max(claim.from, way->by);
}

void Scheduler::Pass::move_to_free_gpus(std::vector<Start>& delayed) {
  for (Start& start : delayed) {
    const auto is_it = [&start](const auto& one) { return one.id == start.id; };
    Need need = self_.find(start.id)->need().gpus_alone();
    need.gpus &= Filler(pool_, now_, policy_.preempt_grace).clear_for(need.share, timeline_);
    if (std::none_of(decisions_.delayed.begin(), decisions_.delayed.end(), is_it) ||
        std::any_of(bookings_.begin(), bookings_.end(), is_it) ||
        (need.share > 0 && policy_.stagger) || !timeline_.fits(need, now_))
      continue;
    start.gpus = timeline_.choose(need, now_);
    timeline_.place(need, start.gpus, now_);
  }
}

HostAmount Scheduler::Pass::host_for_filler() const {
  return timeline_.host_for(1).free_now() - filler_.host();
}

void Scheduler::Pass::start_filler() {
  while (self_.filler_queue_.size() > 0 && !pool_.is_closed) {
    const HostAmount host = host_for_filler();
    GpuSet offered = ~cleared_;
    GpuSet staggering;
    for (size_t i = 0; i < pool_.gpus.size(); ++i) {
      const Duration from = staggered({i});
      if (from <= now_) continue;
      staggering[i] = true;
      review_by(from);
    }
    // Filler gets nothing that a delayed start is waiting to have.
    for (const DelayedStart& start : decisions_.delayed) offered &= ~set_of(start.gpus);
    const GpuSet empty = timeline_.open_for({offered}) & filler_.clear_for(0, timeline_);
    const auto open_for = [&](const Kind& kind, Bytes share) {
      if (share == 0) return kind.gpus & empty;
      return timeline_.open_for({kind.gpus & offered & ~staggering, 0, share}) &
             filler_.clear_for(share, timeline_);
    };
    const WaitQueue::Filter fits = [&](const Kind& kind, Bytes share, Duration /*length*/) {
      return !is_paused(kind) && host.covers(kind.host) &&
             open_for(kind, share).count() >= kind.count;
    };
    const WaitQueue::Leads leads = self_.filler_queue_.survey(fits);
    const Entry* entry =
        filler_ordering_.first([&](UserId uid) { return leads.has(uid) ? fits : nullptr; },
                               [this](JobId id) { return is_skipped(id); });
    if (entry == nullptr) return;

    const Bytes share = entry->request->booking();
    std::vector<Bytes> room;
    for (size_t i = 0; i < pool_.gpus.size(); ++i) room.push_back(timeline_.room(i));
    const std::vector<size_t> gpus =
        choose_gpus({pool_.gpus, room, open_for(*entry->kind, share), empty}, entry->kind->count);
    filler_.add(entry->id, set_of(gpus), share, entry->host);
    settled_.insert(entry->id);
    count_holder({.uid = entry->uid,
                  .agent = entry->agent,
                  .gpus = gpus,
                  .share = share,
                  .started = now_,
                  .preemptible = true});
    decisions_.starts.push_back(start_on(*entry, gpus));
  }
}

}  // namespace gl
