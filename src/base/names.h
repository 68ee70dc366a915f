#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace gl {

// An enum that is stored or sent declares `names_of(Enum)`: its names, in the order of its values.

template <typename Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

template <typename Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  const auto names = names_of(Enum{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace gl
