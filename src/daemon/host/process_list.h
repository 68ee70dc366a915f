// Finds a job's processes in its cgroup and in /proc, and signals them.
#pragma once

#include "daemon/host/processes.h"
#include "os/process_tree.h"

namespace gl::daemon {

/// Whether a quick look proves that the answer is "no processes", as it does after most commands.
bool is_plainly_empty(const TreeQuery& query);

/// Lists the processes and carries out the query's action. It can block, so it is not for the loop.
TreeAnswer list_processes(const TreeQuery& query, os::MarkIndex& marks);

/// Kills a background job's supervisor if it has not got as far as starting the command. Returns
/// true only if the command has not run and now never will. The process may linger in the kernel,
/// but it executes nothing more.
bool kill_if_yet_to_start(const Job& job);

/// The exit status of a background job's command that its supervisor has not got round to reaping.
std::optional<int> unreaped_status(const Job& job);

}  // namespace gl::daemon
