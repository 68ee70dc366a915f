#pragma once

#include <vector>

#include "daemon/ledger.h"
#include "os/process.h"

namespace gl::daemon {

struct Census {
  std::vector<os::ProcessInfo> members;  ///< The processes that hold the lease.
  bool has_helpers = false;
  bool unsure = false;  ///< Processes came or went meanwhile, so finding none proves nothing.

  [[nodiscard]] const os::ProcessInfo* oldest() const;
};

/// Signals the members that have a handler for it, as it would kill the shell around a training
/// script and that script's workers. If none has, the command gets it.
void send_warning(const Census& census, int signal);

/// The processes of a job and of the jobs inside it. `helpers` are not members.
Census take_census(Ledger& ledger, LiveJob& job, const Strings& helpers);

}  // namespace gl::daemon
