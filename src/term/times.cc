#include "term/times.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/text.h"
#include "os/clock.h"
#include "protocol/view_text.h"

namespace gl::cli {
namespace {

std::tm local_parts(Duration moment) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(moment).count();
  std::tm parts{};
  ::localtime_r(&seconds, &parts);
  return parts;
}

/// The text read by the first pattern that takes all of it, on the day `days` after `now`.
std::optional<Duration> read_time(const std::string& text,
                                  std::initializer_list<const char*> patterns, Duration now,
                                  int days = 0) {
  for (const char* pattern : patterns) {
    std::tm parts = local_parts(now);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    const char* end = ::strptime(text.c_str(), pattern, &parts);
    if (end == nullptr || *end != '\0') continue;
    const int day = parts.tm_mday;
    parts.tm_mday += days;
    parts.tm_isdst = -1;
    const std::time_t seconds = std::mktime(&parts);
    if (days == 0 && parts.tm_mday != day) return std::nullopt;  // Such as the 30th of February.
    return std::chrono::seconds(seconds);
  }
  return std::nullopt;
}

std::optional<Duration> read_date(const std::string& text, Duration now) {
  return read_time(text, {"%F %T", "%Ft%T", "%F %R", "%Ft%R", "%F"}, now);
}

std::optional<Duration> read_hour(const std::string& text, Duration now, int days) {
  return read_time(text, {"%T", "%R", "%I:%M %p", "%I %p"}, now, days);
}

/// A time of day, with "today", "tomorrow" or a weekday before it or not, or such a day alone.
std::optional<Duration> read_day_and_hour(const std::string& text, Duration now) {
  constexpr int kWeek = 7;
  static constexpr std::array<std::string_view, kWeek> kWeekdays{
      "sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"};
  Strings words = split(text, " \t,");
  std::erase(words, "at");
  if (words.empty()) return std::nullopt;
  const std::string day = words.front();
  const auto* const weekday =
      std::find_if(kWeekdays.begin(), kWeekdays.end(),
                   [&](std::string_view name) { return day.size() >= 3 && name.starts_with(day); });
  int days = day == "tomorrow" ? 1 : 0;
  int period = day == "today" || day == "tomorrow" ? 0 : 1;
  if (weekday != kWeekdays.end()) {
    days = static_cast<int>(weekday - kWeekdays.begin() - local_parts(now).tm_wday + kWeek) % kWeek;
    period = kWeek;
  }
  if (period != 1) words.erase(words.begin());
  const std::string hour = words.empty() ? "0:00" : join(words, " ");
  const auto moment = read_hour(hour, now, days);
  return moment && *moment < now - std::chrono::minutes(1) ? read_hour(hour, now, days + period)
                                                           : moment;
}

std::string moment_phrase(Duration moment, Duration now) {
  const Duration minute = std::chrono::ceil<std::chrono::minutes>(moment);
  return formatted("{} (in {})",
                   local_time(minute, minute - now < std::chrono::hours(12) ? "%R" : "%a %d %b %R"),
                   protocol::time_until(moment, now));
}

}  // namespace

Duration midnight(Duration moment, int days) {
  return read_time("", {""}, moment, days).value_or(moment);
}

std::string local_time(Duration moment, const char* pattern) {
  const std::tm parts = local_parts(moment);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

std::string start_phrase(const protocol::Expectation& expected) {
  if (!expected.start) return "has no expected start yet";
  const Duration now = os::wall_time();
  const std::string when = moment_phrase(*expected.start, now);
  if (expected.certainty == protocol::Certainty::kPromise) {
    const Duration likely = expected.likely.value_or(*expected.start);
    if (*expected.start - likely <= std::chrono::minutes(1))
      return formatted("starts by {}, a promise", when);
    return formatted("starts by {}, a promise, and probably about {}", when,
                     moment_phrase(likely, now));
  }
  return formatted(
      "may start about {}, an estimate{}", when,
      expected.latest ? formatted(", and by {} at the latest", moment_phrase(*expected.latest, now))
                      : "");
}

Result<Duration> parse_future_time(std::string_view text, Duration now) {
  std::string folded = lower(trim(text));
  if (folded == "now") return now;
  if (folded.starts_with("now")) folded = trim(std::string_view(folded).substr(3));
  auto moment = read_date(folded, now);
  if (!moment) moment = read_day_and_hour(folded, now);
  if (moment && *moment < now - std::chrono::minutes(1)) {
    return fail(Code::kUsage, "--begin {} is in the past; give a later time", quoted_value(text));
  }
  if (moment) return *moment;
  // A bare number could be an hour of the day.
  const bool relative = folded.starts_with('+');
  const bool has_unit = !folded.empty() && folded.back() >= 'a';
  if (const auto delay = parse_duration(folded.substr(relative ? 1 : 0));
      delay && (relative || has_unit))
    return now + *delay;
  return fail(
      Code::kUsage,
      "--begin {} is not a time; write it like 22:00, \"thursday 9:00\", 2027-01-31T22:00 or +2h",
      quoted_value(text));
}

Result<Duration> parse_past_time(std::string_view text, Duration now) {
  if (const auto moment = read_date(lower(trim(text)), now)) return *moment;
  if (const auto ago = parse_duration(text)) return now - *ago;
  return fail(Code::kUsage, "--since {} is not a time; write it like 7d or 2027-01-31",
              quoted_value(text));
}

}  // namespace gl::cli
