#include "base/spelling.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace gl {
namespace {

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

}  // namespace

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

}  // namespace gl
