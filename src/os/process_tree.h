#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "os/process.h"

namespace gl::os {

// Outside a cgroup, a job's processes are known by a mark: a random number kept as their soft
// RLIMIT_LOCKS. Linux does not enforce that limit, and unlike a variable it is inherited through
// `env -i`, survives setproctitle, and can be read without touching the process's memory.

uint64_t new_mark();
/// Whether `new_mark` could have given it, as opposed to being a limit that any process may have.
bool could_be_mark(uint64_t mark);

/// Marks the calling process and all that it starts. Fails where the hard limit is finite.
bool set_own_mark(uint64_t mark);
/// The same for another process, but not for the children that it has already.
void set_mark(int pid, uint64_t mark);
void clear_own_mark();
std::optional<uint64_t> mark_of(int pid);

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

/// The marks of all processes, from one search of /proc that many jobs can share.
class MarkIndex {
 public:
  /// Those that bear the mark. Some may have exited, or may be threads.
  std::vector<int> pids_with(uint64_t mark);
  /// Takes in the processes that are new. Returns whether there may have been any.
  bool catch_up();

 private:
  void search();
  void note(int pid);

  std::multimap<uint64_t, int> pids_;
  std::optional<int> newest_;  ///< The last pid that the kernel had given out at the latest look.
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
