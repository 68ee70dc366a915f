#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gl {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);

/// The non-empty pieces between any of the separators.
Strings split(std::string_view text, std::string_view separators);
std::string join(const Strings& pieces, std::string_view separator);

/// `convert` applied to each item, joined.
template <typename Items, typename Convert>
std::string join(const Items& items, std::string_view separator, Convert convert) {
  Strings pieces;
  pieces.reserve(items.size());
  for (const auto& item : items) pieces.emplace_back(convert(item));
  return join(pieces, separator);
}

/// Adds a clause to a sentence, after a semicolon. Either may be empty.
void append_clause(std::string& sentence, std::string_view clause);

/// "0,1,3".
template <typename Numbers>
std::string comma_list(const Numbers& numbers) {
  return join(numbers, ",", [](auto number) { return std::to_string(number); });
}

/// The whole text as an integer, or nothing.
template <typename Integer>
std::optional<Integer> to_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

bool is_plain_ascii(std::string_view text);

/// Text that a terminal shows and does not obey: control characters, direction overrides and
/// broken UTF-8 become escapes such as `\n` and `\x1b`.
std::string printable(std::string_view text);

/// The same JSON, with escapes for the controls that JSON allows raw and a terminal would obey.
std::string printable_json(std::string json);

/// The text with each byte that is not part of a UTF-8 character replaced by U+FFFD.
std::string as_utf8(std::string_view text);

/// A user's value for a message: printable, bounded, in quotes.
std::string quoted_value(std::string_view text);

/// Columns that printable text takes on a terminal.
size_t display_width(std::string_view text);

/// At most `width` columns of printable text, ending in "..." if some was cut.
std::string shorten(std::string_view text, size_t width);

/// The same, but it loses whole words from its start. It may be left too long.
std::string shorten_start(std::string_view text, size_t width);

/// Printable text in lines of at most `width` columns, broken at spaces. A longer word stays whole.
Strings wrapped(std::string_view text, size_t width);

/// The arguments as a person would type them into a shell.
std::string shell_words(const Strings& arguments);

/// "1 GPU", "2 GPUs", "3 processes".
std::string counted(size_t count, std::string_view noun);

/// The candidate that `typed` is most likely a slip for, if any is close.
std::optional<std::string> nearest(std::string_view typed, const Strings& candidates);

/// The same, but only if there is little doubt: one candidate alone begins so, or is a key away.
std::optional<std::string> sure_match(std::string_view typed, const Strings& candidates);

/// Whether it begins with a dash of typography, as word processors make of "-" and "--".
bool starts_with_pasted_dash(std::string_view text);

/// A short name derived from `text`, the same in every release.
std::string fingerprint(std::string_view text);
/// The same as a number.
uint64_t stable_hash(std::string_view text);

}  // namespace gl
