#pragma once

#include <span>
#include <string_view>

namespace gl::web {

struct Asset {
  std::string_view name;
  std::string_view content;
};

/// The files of page/, which the build puts into the program.
std::span<const Asset> assets();

}  // namespace gl::web
