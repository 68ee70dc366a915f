// The machine's processors and memory, and what a process takes of them.
#pragma once

#include <optional>

#include "model/host.h"

namespace gl::os {

/// The processors that the process may run on; pid 0 is the caller.
Cores affinity_of(int pid);
bool set_affinity(int pid, const Cores& cores);

/// The caller's processors, and all of the memory.
HostResources own_resources();
/// What could be had without swapping.
Bytes available_ram();

/// The processor time of the process, and of the children that it has reaped.
Duration cpu_time_of(int pid);
/// Without cached files. Pages that it shares with its forks count in full.
Bytes ram_of(int pid);
/// The same with shared pages divided among their users. This is slow for a large process, and can
/// block for as long as the process is stuck.
std::optional<Bytes> proportional_ram_of(int pid);
/// Whether the process shares its parent's memory, as between vfork and exec. Its memory figures
/// then repeat its parent's.
bool is_in_parents_memory(int pid);

/// How readily the kernel kills a process when memory runs out, from -1000 (never) to 1000 (first).
int oom_score_adj_of(int pid);
bool set_oom_score_adj(int pid, int adjustment);

/// The number that follows `key` at the start of a line, as in /proc/meminfo or a cgroup's files.
std::optional<uint64_t> figure_in(std::string_view text, std::string_view key);

}  // namespace gl::os
