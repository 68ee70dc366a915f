#pragma once

#include <string_view>

namespace gl {

/// The release, as in "0.1.0".
std::string_view product_version();

}  // namespace gl
