#include "base/text.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/format.h"

namespace gl {
namespace {

struct CodePoint {
  char32_t value = 0;
  size_t bytes = 1;
  bool valid = false;
};

CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1, true};
  const CodePoint broken{lead, 1, false};
  if (lead < 0xc2 || lead > 0xf4) return broken;
  const size_t bytes = lead < 0xe0 ? 2 : (lead < 0xf0 ? 3 : 4);
  if (text.size() < bytes) return broken;
  char32_t value = lead & (0x7fU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    const auto next = static_cast<unsigned char>(byte);
    if ((next & 0xc0U) != 0x80) return broken;
    value = (value << 6U) | (next & 0x3fU);
  }
  const bool overlong = (bytes == 3 && value < 0x800) || (bytes == 4 && value < 0x10000);
  if (overlong || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) return broken;
  return {value, bytes, true};
}

bool is_obeyed(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x61c || c == 0x200e || c == 0x200f ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

// The client loads no locale, so the large wide blocks stand in for wcwidth.
size_t columns(char32_t c) {
  const bool wide = (c >= 0x1100 && c <= 0x115f) || (c >= 0x2e80 && c <= 0xd7a3) ||
                    (c >= 0xf900 && c <= 0xfaff) || (c >= 0xff00 && c <= 0xff60) || c >= 0x1f300;
  return wide ? 2 : 1;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string shell_word(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=%@:,./";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string out = "'";
  for (const char c : word) {
    out += c;
    if (c == '\'') out += "\\''";
  }
  return out + "'";
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return out;
}

Strings split(std::string_view text, std::string_view separators) {
  Strings pieces;
  size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    pieces.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::string join(const Strings& pieces, std::string_view separator) {
  std::string out;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (i > 0) out += separator;
    out += pieces[i];
  }
  return out;
}

bool is_plain_ascii(std::string_view text) {
  // Eight at a time: a byte below a space borrows into its high bit, and one above a tilde carries.
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    if (((word | (word - kOnes * ' ') | (word + kOnes)) & kOnes * 0x80) != 0) return false;
  }
  return std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

std::string printable(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    const auto number = static_cast<unsigned>(point.value);
    if (point.valid && !is_obeyed(point.value)) {
      out += text.substr(0, point.bytes);
    } else if (point.value == '\n') {
      out += "\\n";
    } else if (point.value == '\t') {
      out += "\\t";
    } else {
      out += number < 0x100 ? formatted("\\x{:02x}", number) : formatted("\\u{:04x}", number);
    }
    text.remove_prefix(point.bytes);
  }
  return out;
}

std::string printable_json(std::string json) {
  if (std::all_of(json.begin(), json.end(), [](unsigned char c) { return c < 0x7f; })) return json;
  std::string safe;
  for (std::string_view rest = json; !rest.empty();) {
    const CodePoint point = first_code_point(rest);
    if (point.valid && point.value >= 0x7f && is_obeyed(point.value)) {
      safe += formatted("\\u{:04x}", uint32_t{point.value});
    } else {
      safe += rest.substr(0, point.bytes);
    }
    rest.remove_prefix(point.bytes);
  }
  return safe;
}

std::string as_utf8(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](unsigned char c) { return c < 0x80; }))
    return std::string(text);
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    out += point.valid ? text.substr(0, point.bytes) : "\xef\xbf\xbd";
    text.remove_prefix(point.bytes);
  }
  return out;
}

std::string quoted_value(std::string_view text) {
  return formatted("'{}'", shorten(printable(text.substr(0, 1024)), 120));
}

size_t display_width(std::string_view text) {
  if (is_plain_ascii(text)) return text.size();
  size_t width = 0;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    width += columns(point.value);
    text.remove_prefix(point.bytes);
  }
  return width;
}

std::string shorten(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  const size_t dots = std::min<size_t>(3, width);
  size_t kept = 0;
  for (size_t used = dots;;) {
    const CodePoint point = first_code_point(text.substr(kept));
    used += columns(point.value);
    if (used > width) break;
    kept += point.bytes;
  }
  return std::string(text.substr(0, kept)).append(dots, '.');
}

std::string shorten_start(std::string_view text, size_t width) {
  size_t rest = display_width(text);
  if (rest <= width) return std::string(text);
  for (size_t space = 0; rest + 3 > width && (space = text.find(' ', 1)) != std::string_view::npos;
       text.remove_prefix(space))
    rest -= display_width(text.substr(0, space));
  return formatted("...{}", text);
}

Strings wrapped(std::string_view text, size_t width) {
  if (display_width(text) <= width) return {std::string(text)};
  Strings lines;
  for (const std::string& word : split(text, " ")) {
    if (lines.empty() || display_width(lines.back()) + 1 + display_width(word) > width) {
      lines.push_back(word);
    } else {
      lines.back() += " " + word;
    }
  }
  return lines;
}

std::string shell_words(const Strings& arguments) { return join(arguments, " ", shell_word); }

std::string counted(size_t count, std::string_view noun) {
  if (count == 1) return formatted("1 {}", noun);
  return formatted("{} {}{}", count, noun, noun.ends_with('s') ? "es" : "s");
}

void append_clause(std::string& sentence, std::string_view clause) {
  if (!sentence.empty() && !clause.empty()) sentence += "; ";
  sentence += clause;
}

std::optional<std::string> nearest(std::string_view typed, const Strings& candidates) {
  std::optional<std::string> best;
  size_t best_distance = typed.size() < 5 ? 2 : 3;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(typed.substr(0, 100), candidate);
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::optional<std::string> sure_match(std::string_view typed, const Strings& candidates) {
  const auto bare = [](std::string_view word) {
    return std::string(word.substr(std::min(word.find_first_not_of('-'), word.size()), 100));
  };
  std::string word = lower(bare(typed));
  std::replace(word.begin(), word.end(), '_', '-');
  if (word.size() < 3) return std::nullopt;
  // The surest kind of match that any candidate has decides.
  std::array<Strings, 3> matches;
  for (const std::string& candidate : candidates) {
    const std::string known = bare(candidate);
    if (known.size() < 2 || known.front() != word.front()) continue;
    const size_t distance = edit_distance(word, known);
    const bool is_swap =
        distance == 2 && std::is_permutation(word.begin(), word.end(), known.begin(), known.end());
    if (distance == 0) {
      matches[0].push_back(candidate);
    } else if (distance == 1 || is_swap || (distance == 2 && word.size() >= 7)) {
      matches[1].push_back(candidate);
    } else if (known.starts_with(word)) {
      matches[2].push_back(candidate);
    }
  }
  for (const Strings& found : matches) {
    if (!found.empty()) return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
  }
  return std::nullopt;
}

bool starts_with_pasted_dash(std::string_view text) {
  if (text.empty()) return false;
  const char32_t first = first_code_point(text).value;
  return (first >= U'\u2010' && first <= U'\u2015') || first == U'\u2212';
}

uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

std::string fingerprint(std::string_view text) { return formatted("{:016x}", stable_hash(text)); }

}  // namespace gl
