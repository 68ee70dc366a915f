#pragma once

#include <span>
#include <string_view>

namespace gl::fuzz {

/// Feeds any bytes to some parsers, and aborts if a result is not what it must be.
struct Target {
  std::string_view name;
  void (*feed)(std::string_view);
};

std::span<const Target> targets();

}  // namespace gl::fuzz
