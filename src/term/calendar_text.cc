#include "term/calendar_text.h"

#include "term/table.h"
#include "term/times.h"

namespace gl::cli {
namespace {

constexpr const char* kDayPattern = "%a %d %b";

void add_booking(Table& table, const std::string& day, const std::string& hours,
                 const protocol::BookingView& booking) {
  std::string gpus = booking.nodes ? "on " + *booking.nodes : comma_list(booking.gpus);
  if (booking.share_mib)
    gpus += formatted(" ({:.3g} GB)", static_cast<double>(*booking.share_mib * kMiB) / 1e9);
  if (booking.count > std::ssize(booking.gpus))
    gpus += formatted(" (short of {})",
                      counted(booking.count.value_or(0) - std::ssize(booking.gpus), "GPU"));
  table.add_row({day, hours, booking.id ? std::to_string(*booking.id) : "", booking.user, gpus,
                 booking.name});
}

}  // namespace

std::string calendar_text(const protocol::Calendar& calendar, Duration now) {
  constexpr int kWeek = 7;
  Table table;
  table.add_row({"DAY", formatted("TIME ({})", local_time(now, "%Z")), "ID", "USER",
                 calendar.simulated ? "GPUS (SIMULATED)" : "GPUS", "NAME"});
  for (int day = 0; day < kWeek; ++day) {
    const Duration begin = midnight(now, day);
    const Duration end = midnight(now, day + 1);
    std::string label = local_time(begin, kDayPattern);
    for (const protocol::BookingView& booking : calendar.bookings) {
      const Duration until = booking.until.value_or(kNever);
      if (booking.from >= end || until <= begin) continue;
      add_booking(table, std::exchange(label, ""),
                  formatted("{}-{}", local_time(std::max(booking.from, begin), "%R"),
                            until >= end ? "24:00" : local_time(until, "%R")),
                  booking);
    }
    if (!label.empty()) table.add_row({label, "-"});
  }
  for (const protocol::BookingView& booking : calendar.bookings) {
    if (booking.from < midnight(now, kWeek)) continue;
    add_booking(table, local_time(booking.from, kDayPattern),
                formatted("{} for {}", local_time(booking.from, "%R"),
                          format_duration(booking.until.value_or(booking.from) - booking.from)),
                booking);
  }
  return table.render();
}

}  // namespace gl::cli
