#pragma once

#include <string>
#include <vector>

#include "term/options.h"

namespace gl::cli {

/// The options that say which daemon to talk to.
struct EndpointOptions {
  OptionalText socket;
  OptionalText simulate;
  /// On the monotonic clock: when the command gives up, whatever the daemon does.
  std::optional<Duration> deadline;

  /// `own`, followed by these.
  std::vector<Option> after(std::vector<Option> own);
};

struct Endpoint {
  std::string socket;
  bool personal = false;  ///< The caller's own daemon, which starts when it is needed.
  OptionalText simulate;
  std::string flags;  ///< What another command needs to reach the same daemon, after a space.
  /// A program that answers in the daemon's place, for another back end; empty for the daemon.
  std::string back_end;
  std::optional<Duration> deadline;  ///< As in EndpointOptions.
};

/// --socket, then GPU_LEASE_SOCKET.
OptionalText named_socket(const OptionalText& flag);

/// --simulate, then GPU_LEASE_SIMULATE, with a file's path made absolute.
OptionalText simulated_machine(const OptionalText& flag);

/// The back end that was chosen, else a named socket, else the machine's daemon if one is
/// installed, else the personal one.
Result<Endpoint> find_endpoint(const EndpointOptions& options);

}  // namespace gl::cli
