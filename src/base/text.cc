#include "base/text.h"

#include "base/format.h"

namespace gl {
namespace {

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

std::optional<std::string> assigned_value(const Strings& assignments, std::string_view name) {
  for (const std::string& one : assignments) {
    if (one.starts_with(name) && one[name.size()] == '=') return one.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::string quoted_value(std::string_view text) {
  return formatted("'{}'", shorten(printable(text.substr(0, 1024)), 120));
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

uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

std::string fingerprint(std::string_view text) { return formatted("{:016x}", stable_hash(text)); }

}  // namespace gl
