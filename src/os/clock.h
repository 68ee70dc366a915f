#pragma once

#include <chrono>

#include "base/units.h"

namespace gl::os {

/// Time since the Unix epoch.
inline Duration wall_time() {
  return std::chrono::duration_cast<Duration>(std::chrono::system_clock::now().time_since_epoch());
}

/// Time since boot. Nobody can set it, and it runs on across a restart of the daemon.
inline Duration monotonic_time() {
  return std::chrono::duration_cast<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace gl::os
