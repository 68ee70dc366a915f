#include "base/units.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

#include "base/text.h"

namespace gl {
namespace {

struct Unit {
  std::string_view spellings;
  double factor;
};

constexpr double kSecond = 1000;
constexpr double kMinute = 60 * kSecond;
constexpr double kHour = 60 * kMinute;
constexpr double kDay = 24 * kHour;

constexpr auto kSizeUnits = std::to_array<Unit>({{"b", 1},
                                                 {"kb", 1e3},
                                                 {"mb", 1e6},
                                                 {"gb", 1e9},
                                                 {"tb", 1e12},
                                                 {"k ki kib", 0x1p10},
                                                 {"m mi mib", 0x1p20},
                                                 {"g gi gib", 0x1p30},
                                                 {"t ti tib", 0x1p40}});

// Largest first, the order in which a duration must name them.
constexpr auto kTimeUnits = std::to_array<Unit>({{"w week weeks", 7 * kDay},
                                                 {"d day days", kDay},
                                                 {"h hr hrs hour hours", kHour},
                                                 {"m min mins minute minutes", kMinute},
                                                 {"s sec secs second seconds", kSecond},
                                                 {"ms", 1}});

std::optional<double> factor_of(std::string_view name, std::span<const Unit> units) {
  for (const Unit& unit : units) {
    const Strings spellings = split(unit.spellings, " ");
    if (std::find(spellings.begin(), spellings.end(), name) != spellings.end()) return unit.factor;
  }
  return std::nullopt;
}

/// Removes the leading characters that are among `allowed`, and the blanks after them.
std::string_view take(std::string_view& text, std::string_view allowed) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(allowed));
  text = trim(text.substr(taken.size()));
  return taken;
}

std::optional<double> take_number(std::string_view& text) {
  const std::string_view digits = take(text, "0123456789.");
  const char* end = digits.data() + digits.size();
  double value = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

/// Slurm's HOURS:MINUTES:SECONDS, and its DAYS-HOURS with or without minutes and seconds.
std::optional<double> clock_time_ms(std::string_view text) {
  const size_t dash = text.find('-');
  const bool has_days = dash != std::string_view::npos;
  const auto days = has_days ? to_integer<uint32_t>(text.substr(0, dash)) : 0;
  if (!days) return std::nullopt;
  double total = *days * kDay;
  text.remove_prefix(has_days ? dash + 1 : 0);
  for (const double factor : {kHour, kMinute, kSecond}) {
    const size_t colon = text.find(':');
    const auto part = to_integer<uint32_t>(text.substr(0, colon));
    if (!part || (factor != kHour && *part > 59)) return std::nullopt;
    total += *part * factor;
    if (colon == std::string_view::npos) return total;
    text.remove_prefix(colon + 1);
  }
  return std::nullopt;
}

std::optional<double> unit_time_ms(std::string_view text) {
  double total = 0;
  double previous = HUGE_VAL;
  do {
    const auto number = take_number(text);
    if (!number) return std::nullopt;
    if (text.empty() && std::isinf(previous)) return *number * kHour;
    const auto factor = factor_of(take(text, "abcdefghijklmnopqrstuvwxyz"), kTimeUnits);
    if (!factor || *factor >= previous) return std::nullopt;
    total += *number * *factor;
    previous = *factor;
  } while (!text.empty());
  return total;
}

}  // namespace

Result<Bytes> parse_size(std::string_view text) {
  const std::string folded = lower(trim(text));
  std::string_view rest = folded;
  const auto number = take_number(rest);
  const auto factor = factor_of(rest.empty() ? "gb" : rest, kSizeUnits);
  if (!number || !factor || *number * *factor > 0x1p60) {
    return fail(Code::kUsage, "{} is not a size; write it like 40 (GB), 40GiB or 512M",
                quoted_value(text));
  }
  return static_cast<Bytes>(std::llround(*number * *factor));
}

Result<Duration> parse_duration(std::string_view text) {
  const std::string folded = lower(trim(text));
  const auto colons = std::count(folded.begin(), folded.end(), ':');
  const bool has_days = folded.find('-') != std::string::npos;
  if (colons == 1 && !has_days) {
    return fail(Code::kUsage, "{} could be hours or minutes; write it like 1h30m or 01:30:00",
                quoted_value(text));
  }
  const auto ms = colons > 0 || has_days ? clock_time_ms(folded) : unit_time_ms(folded);
  if (!ms) {
    return fail(Code::kUsage,
                "{} is not a duration; write it like 12 (hours), 90m, 1h30m, 2d or 01:30:00",
                quoted_value(text));
  }
  if (*ms > static_cast<double>(kLongestDuration.count())) {
    return fail(Code::kUsage, "{} is too long; the most is {}", quoted_value(text),
                format_duration(kLongestDuration));
  }
  return Duration(std::llround(*ms));
}

std::string format_size(Bytes size) {
  std::string digits = std::to_string((size + kMiB - 1) / kMiB);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return digits + " MiB";
}

std::string format_duration(Duration duration) {
  const int64_t ms = std::max<int64_t>(duration.count(), 0);
  if (ms > 0 && ms < 1000) return formatted("{}ms", ms);
  const int64_t seconds = ms / 1000;
  // People think of limits as 24h and 48h, so days begin after those.
  const int64_t days = seconds < 72 * 3600 ? 0 : seconds / 86400;
  const std::array<int64_t, 4> parts{days, seconds / 3600 - days * 24, seconds / 60 % 60,
                                     seconds % 60};
  constexpr std::string_view kLetters = "dhms";
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    if (parts[i] == 0) continue;
    const std::string large = std::to_string(parts[i]) + kLetters[i];
    return parts[i + 1] == 0 ? large : large + std::to_string(parts[i + 1]) + kLetters[i + 1];
  }
  return std::to_string(seconds) + "s";
}

}  // namespace gl
