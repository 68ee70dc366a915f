#include "lookalike/values.h"

#include <algorithm>
#include <ctime>

#include "os/host_name.h"
#include "os/process.h"
#include "term/times.h"

namespace gl::lookalike {
namespace {

using namespace std::chrono_literals;
using std::chrono::seconds;

constexpr std::string_view kDigits = "0123456789";

/// A number and what follows it.
std::pair<std::optional<uint32_t>, std::string> number_and_unit(std::string_view text) {
  const size_t end = std::min(text.find_first_not_of(kDigits), text.size());
  return {to_integer<uint32_t>(text.substr(0, end)), lower(trim(text.substr(end)))};
}

std::optional<Duration> parse_offset(std::string_view text) {
  static constexpr auto kUnits = std::to_array<std::pair<std::string_view, seconds>>(
      {{"seconds", 1s}, {"minutes", 1min}, {"hours", 1h}, {"days", 24h}, {"weeks", 168h}});
  const auto [number, unit] = number_and_unit(text);
  for (const auto& [name, length] : kUnits) {
    if (number && name.starts_with(unit) && *number * length <= kLongestDuration)
      return *number * length;
  }
  return std::nullopt;
}

/// The fields that the text gives in this form, and the rest as at the start of today.
std::optional<std::tm> read_as(const std::string& text, const char* form, Duration now) {
  const std::time_t today = std::chrono::floor<seconds>(cli::midnight(now, 0)).count();
  std::tm parts{};
  ::localtime_r(&today, &parts);
  const char* end = ::strptime(text.c_str(), form, &parts);
  parts.tm_isdst = -1;
  return end != nullptr && *end == '\0' ? std::optional(parts) : std::nullopt;
}

/// Expands the first pair of brackets of one name.
std::optional<Strings> expand_brackets(const std::string& name, size_t most) {
  const size_t open = name.find('[');
  const size_t close = name.find(']');
  if (close == std::string::npos || close < open) return std::nullopt;
  Strings names;
  for (const std::string& range : split(name.substr(open + 1, close - open - 1), ",")) {
    const std::string first = range.substr(0, range.find('-'));
    const auto from = to_integer<uint32_t>(first);
    const auto to = to_integer<uint32_t>(range.substr(range.find('-') + 1));
    if (!from || !to || *to < *from || names.size() + (*to - *from) >= most) return std::nullopt;
    for (uint64_t number = *from; number <= *to; ++number)
      names.push_back(formatted("{}{:0{}}{}", name.substr(0, open), number, first.size(),
                                name.substr(close + 1)));
  }
  return names;
}

}  // namespace

std::optional<Duration> parse_time_limit(std::string_view text) {
  const std::string word = lower(trim(text));
  if (word == "unlimited" || word == "infinite" || word == "-1") return kUnlimited;
  const size_t dashes = std::count(word.begin(), word.end(), '-');
  const bool has_days = dashes == 1;
  const Strings parts = split(word, "-:");
  const size_t marks = std::count(word.begin(), word.end(), ':') + dashes;
  if (dashes > 1 || parts.size() != marks + 1 || parts.size() > (has_days ? 4 : 3) ||
      (has_days && word.find(':') < word.find('-')))
    return std::nullopt;
  constexpr std::array<seconds, 4> kPlaces{24h, 1h, 1min, 1s};
  size_t place = has_days ? 0 : (parts.size() == 3 ? 1 : 2);
  seconds total{};
  for (const std::string& part : parts) {
    const auto number = to_integer<uint32_t>(part);
    if (!number) return std::nullopt;
    total += *number * kPlaces.at(place++);
  }
  if (total == 0s || total > kUnlimited) return kUnlimited;
  return std::chrono::ceil<std::chrono::minutes>(total);
}

std::optional<Bytes> parse_memory(std::string_view text) {
  auto [number, unit] = number_and_unit(trim(text));
  if (unit.size() == 2 && unit.back() == 'b') unit.pop_back();
  const size_t power = std::string_view("kmgt").find(unit.empty() ? "m" : unit);
  if (!number || unit.size() > 1 || power == std::string_view::npos) return std::nullopt;
  constexpr Bytes kMost = Bytes{1} << 48U;
  const Bytes factor = Bytes{1} << (10 * (power + 1));
  return *number <= kMost / factor ? std::optional(*number * factor) : std::nullopt;
}

std::optional<Duration> parse_moment(std::string_view text, Duration now, bool ahead) {
  std::string word = lower(trim(text));
  if (word == "now") return now;
  if (word.starts_with("now+") || word.starts_with("now-")) {
    const auto offset = parse_offset(word.substr(4));
    if (!offset) return std::nullopt;
    return word[3] == '+' ? now + *offset : now - *offset;
  }
  if (word == "today" || word == "tomorrow") return cli::midnight(now, word == "today" ? 0 : 1);
  if (word == "midnight" || word == "noon") word = word == "noon" ? "12:00" : "0:00";
  for (const char* form :
       {"%Y-%m-%dt%H:%M:%S", "%Y-%m-%dt%H:%M", "%Y-%m-%d", "%m/%d/%y-%H:%M", "%m/%d/%y", "%m/%d"}) {
    if (auto parts = read_as(word, form, now)) return seconds(std::mktime(&*parts));
  }
  for (const char* form : {"%H:%M:%S", "%H:%M", "%I:%M %p", "%I %p"}) {
    auto parts = read_as(word, form, now);
    if (!parts) continue;
    std::tm today = *parts;
    if (ahead && seconds(std::mktime(&today)) < now) ++parts->tm_mday;
    return seconds(std::mktime(&*parts));
  }
  return std::nullopt;
}

Strings split_list(std::string_view text) {
  Strings pieces(1);
  char closer = '\0';
  for (const char letter : text) {
    if (closer == '\0' && letter == ',') {
      pieces.emplace_back();
      continue;
    }
    pieces.back() += letter;
    if (letter == closer) {
      closer = '\0';
    } else if (closer == '\0' && (letter == '[' || letter == '"' || letter == '\'')) {
      closer = letter == '[' ? ']' : letter;
    }
  }
  std::erase(pieces, "");
  return pieces;
}

std::optional<Strings> expand_hosts(std::string_view text) {
  constexpr size_t kMostHosts = 16'384;
  constexpr size_t kLongestText = 4096;
  if (text.size() > kLongestText) return std::nullopt;
  Strings hosts;
  Strings pending = split_list(text);  // The last is the next.
  std::reverse(pending.begin(), pending.end());
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name.find('[') == std::string::npos) {
      hosts.push_back(name);
      continue;
    }
    const auto names = expand_brackets(name, kMostHosts - hosts.size() - pending.size());
    if (!names) return std::nullopt;
    pending.insert(pending.end(), names->rbegin(), names->rend());
  }
  return hosts;
}

std::string long_clock(Duration length) {
  const int64_t total = std::max<int64_t>(length / 1s, 0);
  return formatted("{}{:02}:{:02}:{:02}", total >= 86'400 ? formatted("{}-", total / 86'400) : "",
                   total / 3600 % 24, total / 60 % 60, total % 60);
}

std::string short_clock(Duration length) {
  std::string text = long_clock(length);
  if (length < 1h) text.erase(0, 3);
  return text.substr(text.front() == '0' ? 1 : 0);
}

std::string format_moment(std::optional<Duration> moment, const char* if_none) {
  if (!moment) return if_none;
  const std::string form = os::environment_value("SLURM_TIME_FORMAT").value_or("");
  return cli::local_time(*moment, form.find('%') != std::string::npos ? form.c_str() : "%FT%T");
}

std::string format_memory(uint64_t mib, std::optional<char> unit) {
  constexpr uint64_t kPerGiB = kGiB / kMiB;
  if (mib == 0) return "0";
  const char letter = unit.value_or(mib % kPerGiB == 0 ? 'G' : 'M');
  const uint64_t kib = mib * 1024;
  const uint64_t size = uint64_t{1} << (10 * kMemoryUnits.find(letter));
  if (kib % size == 0) return formatted("{}{}", kib / size, letter);
  return formatted("{:.2f}{}", static_cast<double>(kib) / static_cast<double>(size), letter);
}

std::string node_name() {
  const std::string name = os::host_name();
  return name.substr(0, name.find('.'));
}

}  // namespace gl::lookalike
