// Taking text apart, and putting messages together.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unicode.h"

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

/// The value in the first NAME=VALUE that has this name.
std::optional<std::string> assigned_value(const Strings& assignments, std::string_view name);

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

/// A user's value for a message: printable, bounded, in quotes.
std::string quoted_value(std::string_view text);

/// Printable text in lines of at most `width` columns, broken at spaces. A longer word stays whole.
Strings wrapped(std::string_view text, size_t width);

/// The arguments as a person would type them into a shell.
std::string shell_words(const Strings& arguments);

/// "1 GPU", "2 GPUs", "3 processes".
std::string counted(size_t count, std::string_view noun);

/// A short name derived from `text`, the same in every release.
std::string fingerprint(std::string_view text);
/// The number that `fingerprint` spells in hexadecimal.
uint64_t stable_hash(std::string_view text);

}  // namespace gl
