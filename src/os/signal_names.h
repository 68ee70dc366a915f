#pragma once

#include <optional>
#include <string_view>

namespace gl::os {

/// "TERM" for SIGTERM. Real-time signals have no name.
std::optional<std::string_view> signal_name(int number);

/// The reverse, from "TERM", "sigterm" or "15".
std::optional<int> signal_named(std::string_view text);

}  // namespace gl::os
