#pragma once

#include <optional>
#include <string_view>

namespace gl::os {

/// "TERM" for SIGTERM. Real-time signals have no name.
std::optional<std::string_view> signal_name(int number);

}  // namespace gl::os
