#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "os/mark.h"
#include "os/process.h"

namespace gl::os {

/// The name of the helper that `run` keeps beside its command. It is no part of a job.
constexpr const char* kDetectorName = "signal-witness";

/// The name of the process whose children are the tasks of an `srun`, and of its helpers.
constexpr const char* kStepName = "srun-step";

struct TreeRoots {
  uint64_t mark = 0;
  UserId owner = 0;  ///< Anyone can copy a mark, so it counts on the owner's processes alone,
                     ///< unless that is root. See `is_marked`.
  ProcessId command;
  ProcessId supervisor;
  std::vector<ProcessId> known;  ///< Found before, and perhaps without the mark.
};

/// Whether the process bears the mark and may: it is the owner's, or in a container that root's
/// runtime has started for `docker run`.
bool is_marked(int pid, const TreeRoots& roots);

/// The marked and the known processes, the command, the orphans that its supervisor adopted, and
/// all their descendants. The caller and its own descendants are left out.
std::vector<ProcessInfo> find_tree(const TreeRoots& roots, MarkIndex& marks);
std::vector<ProcessInfo> find_tree(const TreeRoots& roots);

/// Drops the processes with one of these names, and their descendants. The command stays.
void drop_helpers(std::vector<ProcessInfo>& processes, const Strings& names,
                  const ProcessId& command);

/// Signals each process, and wakes those that are stopped so that they can act on it. Returns
/// false if the caller was not allowed to signal one of them.
bool signal_each(const std::vector<ProcessInfo>& processes, int signal);

}  // namespace gl::os
