#pragma once

#include <fmt/core.h>

#include <string>

namespace gl {

std::string format_erased(fmt::string_view pattern, fmt::format_args args);

/// fmt::format, with fmt's implementation compiled once so that the client can link statically.
template <typename... Args>
std::string formatted(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

}  // namespace gl
