#pragma once

#include <string_view>

#include "base/format.h"

namespace gl::daemon {

/// Adds a line to the log on stderr. A thread of its own writes it shortly after, so a reader that
/// has stalled costs log lines and never the daemon's time.
void log_line(std::string_view message);

template <typename... Args>
void log(fmt::format_string<const Args&...> pattern, const Args&... args) {
  log_line(format_erased(pattern, fmt::make_format_args(args...)));
}

/// Gives that thread a moment to write what is left.
void flush_log();

}  // namespace gl::daemon
