#include "base/unicode.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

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

}  // namespace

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

bool starts_with_pasted_dash(std::string_view text) {
  if (text.empty()) return false;
  const char32_t first = first_code_point(text).value;
  return (first >= U'\u2010' && first <= U'\u2015') || first == U'\u2212';
}

}  // namespace gl
