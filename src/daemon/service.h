#pragma once

#include <optional>
#include <string>

#include "base/error.h"

namespace gl::daemon {

struct ServiceOptions {
  std::string socket;
  std::string state_dir;
  std::optional<std::string> config;
  std::optional<std::string> simulate;

  /// A client started it, and reads on standard output whether it came up. It exits when idle.
  bool personal = false;
};

/// Runs the daemon until it is told to stop, or cannot start, and ends the process.
[[noreturn]] void run_service(const ServiceOptions& options);

/// Undoes the lock of a daemon that has stopped.
Result<size_t> unlock_devices(const ServiceOptions& options);

}  // namespace gl::daemon
