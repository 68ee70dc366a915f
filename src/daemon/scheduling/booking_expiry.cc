#include "daemon/scheduling/booking_expiry.h"

namespace gl::daemon {
namespace {

constexpr Duration kBookingCheck = std::chrono::seconds(1);

}  // namespace

void BookingExpiry::on_change(const JobChange& change) {
  const Job& job = change.job;
  if (job.is_booking() && !timer_.is_set()) timer_.after(kBookingCheck, [this] { check_all(); });
  if (change.kind != JobChange::kEnqueued) return;
  if (job.is_booking()) return check(job);
  const Job* outer = parts_.table.find(job.parent);
  if (outer != nullptr && outer->is_booking() && !outer->attempt->carried.was_used)
    parts_.engine.send(outer->id, event::Used{});
}

bool BookingExpiry::has_owners_process(const Job& booking) const {
  for (const Gpu& gpu : parts_.gpus.gpus()) {
    for (const GpuProcess& process : gpu.processes) {
      if (booking.has_gpu(gpu.names.uuid) && process.blocks &&
          parts_.processes.sighting(process.pid).uid.value_or(booking.uid) == booking.uid)
        return true;
    }
  }
  return false;
}

void BookingExpiry::check(const Job& booking) {
  const Moment now = parts_.clock.now();
  if (booking.is_queued() && now.wall >= booking.booked_time().second)
    return parts_.engine.stop(booking.id, StopCause::kUnused,
                              "its time passed before it could have its GPUs");
  if (!booking.is_at_work() || booking.attempt->carried.was_used) return;
  if (has_owners_process(booking)) return parts_.engine.send(booking.id, event::Used{});
  const Duration patience = parts_.config.release_unused.value_or(kNever);
  // A driver that does not answer could hide its owner's work.
  if (now.steady - booking.attempt->started_steady.value_or(now.steady) < patience ||
      parts_.gpus.last_error() || parts_.gpus.gpus().empty())
    return;
  parts_.engine.stop(booking.id, StopCause::kUnused,
                     formatted("nobody used it in its first {}", format_duration(patience)));
}

void BookingExpiry::check_all() {
  for (const auto& [id, unused] : JobTable::Index(parts_.table.bookings())) {
    if (const Job* booking = parts_.table.find(id)) check(*booking);
  }
  if (!parts_.table.bookings().empty()) timer_.after(kBookingCheck, [this] { check_all(); });
}

}  // namespace gl::daemon
