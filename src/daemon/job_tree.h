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

/// Whether this is a background job whose supervisor has not got as far as starting the command.
bool has_yet_to_start(const Job& job);

/// Kills such a supervisor, and returns true only if the command has not run and now never will.
/// The process may linger in the kernel, but it executes nothing more.
bool kill_if_yet_to_start(const Job& job);

/// The exit status of a background job's command that its supervisor has not got round to reaping.
std::optional<int> unreaped_status(const Job& job);

/// The processes of a job and of the jobs inside it. `helpers` are not members.
Census take_census(Ledger& ledger, LiveJob& job, const Strings& helpers);

}  // namespace gl::daemon
