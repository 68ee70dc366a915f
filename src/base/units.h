#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace gl {

using Bytes = uint64_t;
using Duration = std::chrono::milliseconds;

/// An unknown or unlimited length, or a moment that never comes. Adding two does not overflow.
constexpr Duration kNever = Duration::max() / 4;

constexpr Bytes kMiB = Bytes{1} << 20U;
constexpr Bytes kGiB = Bytes{1} << 30U;
constexpr Duration kLongestDuration = std::chrono::hours(24 * 3650);

/// `80` and `40GB` are decimal; `40 GiB`, `40G` and `512M` are binary.
Result<Bytes> parse_size(std::string_view text);

/// A bare number is hours; also `90m`, `1h30m`, `2d`, `01:30:00`, and Slurm's `1-12`, `1-12:30` and
/// `1-12:30:00`, which begin with days.
Result<Duration> parse_duration(std::string_view text);

/// "81,559 MiB".
std::string format_size(Bytes size);

/// The two largest units: "45s", "1h30m", "48h", "7d3h".
std::string format_duration(Duration duration);

}  // namespace gl
