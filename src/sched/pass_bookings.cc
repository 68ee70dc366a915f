// Bookings: reservations that are given their GPUs ahead of time, and go before all waiters.
#include <algorithm>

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

/// Puts the future bookings on the timeline, and replaces any GPUs that they have lost. A booking
/// whose time has come is in the queue, and is left to `start_bookings`.
void Scheduler::Pass::lay_bookings() {
  GpuSet gone;
  for (size_t i = 0; i < pool_.gpus.size(); ++i) {
    const GpuState state = pool_.gpus[i].state;
    gone[i] = state == GpuState::kDrained || state == GpuState::kFailed;
  }
  bookings_ = pool_.bookings;
  for (Booking& booking : bookings_) {
    booking.gpus &= ~(gone | overrun_gpus(booking));
    if (scheduler_.queue_.find(booking.id) == nullptr)
      timeline_.take(booking.gpus, booking.share, booking.from, booking.due);
  }
  for (Booking& booking : bookings_) {
    if (scheduler_.queue_.find(booking.id) != nullptr) continue;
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
    const Entry* entry = scheduler_.queue_.find(booking.id);
    if (entry == nullptr || try_start(*entry, need_of(booking).on(booking.gpus))) continue;
    late.push_back(&booking);
  }
  for (const Booking* booking : late) {
    // A late booking first waits for the jobs that are ending on its own GPUs, as other GPUs may be
    // promised.
    const bool takes_any = (booking->gpus & timeline_.in_service()).count() < booking->count ||
                           now_ - booking->from > longest_delay() + kSlack;
    // Its GPUs are taken from a moment later, so that only filler can use them meanwhile.
    if (!takes_any || !try_start(*scheduler_.queue_.find(booking->id), need_of(*booking)))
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

}  // namespace gl
