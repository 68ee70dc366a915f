#pragma once

#include <string_view>

namespace gl::web {

// The files of page/, which the build puts into the program.
extern const std::string_view kPage;
extern const std::string_view kScript;
extern const std::string_view kStyle;

}  // namespace gl::web
