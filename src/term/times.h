#pragma once

#include <string>
#include <string_view>

#include "base/units.h"
#include "protocol/views.h"

namespace gl::cli {

// Moments are durations since the Unix epoch, and are read and written in local time.

std::string local_time(Duration moment, const char* pattern = "%F %T %Z");

/// The beginning of the day that is so many after that of `moment`.
Duration midnight(Duration moment, int days);

/// For --begin: "22:00" or "thursday 9:00" (the next one), "tomorrow 9am", "2027-01-31 22:00",
/// "+2h" or "2h".
Result<Duration> parse_future_time(std::string_view text, Duration now);

/// "starts by 14:05 (in 2h5m), a promise", or the same for an estimate.
std::string start_phrase(const protocol::Expectation& expected);

/// For --since: a date with or without a time, or how long ago.
Result<Duration> parse_past_time(std::string_view text, Duration now);

}  // namespace gl::cli
