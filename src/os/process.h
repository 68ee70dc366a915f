#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "model/job.h"
#include "os/fd.h"

namespace gl::os {

// Nothing here reads a process's memory (cmdline, environ), which blocks while the process is
// stuck in the driver or on a dead file server.

struct ProcessInfo {
  ProcessId id;
  int parent = 0;
  std::string name;  ///< The first 15 bytes of the program's name.
  bool stopped = false;
  /// It is awake, and since its fork has not executed, used a clock tick or reaped a child.
  bool just_forked = false;
};

/// Nothing if the process has exited, whether or not it has been reaped.
std::optional<ProcessInfo> inspect_process(int pid);

bool is_alive(const ProcessId& process);

/// Whether the process has one of these program names.
bool is_named(const ProcessInfo& process, const Strings& names);

/// The effective user.
std::optional<UserId> user_of(int pid);
std::optional<UserId> real_user_of(int pid);
/// The text of /proc/PID/NAME; empty if it cannot be read.
std::string process_file(int pid, std::string_view name);

/// The value of one line of /proc/PID/status, as "1" for "NoNewPrivs".
std::optional<std::string> status_field(int pid, std::string_view name);

/// The fields of /proc/PID/stat that follow the name; none if the process is gone.
Strings stat_fields(int pid);

/// Whether the process has a handler for the signal.
bool catches_signal(int pid, int signal);

std::vector<int> children_of(int pid);

/// A pidfd for a process that cannot be reaped meanwhile, such as the caller's child.
Fd open_pidfd(int pid);

/// A pidfd for exactly this process; empty, with errno ESRCH, if it has exited.
Fd open_process(const ProcessId& process);

bool has_exited(const Fd& pidfd);

/// A status from `waitpid` as a shell reports it: the exit code, or 128 + the signal.
int shell_status(int wait_status);

/// These return false and set errno on failure.
bool send_signal(const Fd& pidfd, int signal);
bool send_signal(const ProcessId& process, int signal);

/// Differs after each reboot.
std::string boot_id();

/// A variable of this process's environment; nothing if it is unset or empty.
std::optional<std::string> environment_value(const char* name);

/// The same as a whole number; nothing if it is not one.
template <typename Integer>
std::optional<Integer> environment_number(const char* name) {
  return to_integer<Integer>(environment_value(name).value_or(""));
}

/// The agent that this process works for, by GPU_LEASE_AGENT; empty if there is none.
std::string own_agent();

}  // namespace gl::os
