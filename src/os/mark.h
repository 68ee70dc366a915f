// Outside a cgroup, a job's processes are known by a mark: a random number kept as their soft
// RLIMIT_LOCKS. Linux does not enforce that limit, and unlike a variable it is inherited through
// `env -i`, survives setproctitle, and can be read without touching the process's memory.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace gl::os {

/// A random number of 52 bits. It also serves wherever a unique name is needed.
uint64_t new_mark();
/// Whether `new_mark` could have given it, as opposed to being a limit that any process may have.
bool could_be_mark(uint64_t mark);

/// Marks the calling process and all that it starts. Fails where the hard limit is finite.
bool set_own_mark(uint64_t mark);
/// The same for another process, but not for the children that it has already.
void set_mark(int pid, uint64_t mark);
void clear_own_mark();
std::optional<uint64_t> mark_of(int pid);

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

}  // namespace gl::os
