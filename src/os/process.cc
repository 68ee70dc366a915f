#include "os/process.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "os/files.h"
#include "os/kernel_abi.h"

namespace gl::os {

std::string process_file(int pid, std::string_view name) {
  return read_file(formatted("/proc/{}/{}", pid, name)).value_or("");
}

std::optional<ProcessInfo> inspect_process(int pid) {
  const auto stat = read_file(formatted("/proc/{}/stat", pid));
  if (!stat) return std::nullopt;
  // The name may itself hold spaces and brackets.
  const size_t open = stat->find('(');
  const size_t close = stat->rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;

  // Positions after the name; see proc_pid_stat(5).
  constexpr size_t kState = 0;
  constexpr size_t kParent = 1;
  constexpr size_t kFlags = 6;
  constexpr size_t kChildrensFaults = 8;
  constexpr size_t kUserTime = 11;
  constexpr size_t kSystemTime = 12;
  constexpr size_t kThreads = 17;
  constexpr size_t kStartTime = 19;
  std::array<std::string_view, kStartTime + 1> fields;
  std::string_view rest = std::string_view(*stat).substr(close + 1);
  for (std::string_view& field : fields) {
    if (!rest.starts_with(' ')) return std::nullopt;
    field = rest.substr(1, rest.find(' ', 1) - 1);
    rest.remove_prefix(field.size() + 1);
  }
  // A main thread that has left shows as a zombie while the others still run.
  const bool alone = to_integer<int>(fields[kThreads]).value_or(0) <= 1;
  if ((fields[kState] == "Z" || fields[kState] == "X") && alone) return std::nullopt;
  constexpr unsigned kNotExecuted = 0x40;  // PF_FORKNOEXEC
  const bool just_forked = (to_integer<unsigned>(fields[kFlags]).value_or(0) & kNotExecuted) != 0 &&
                           fields[kState] != "S" && fields[kUserTime] == "0" &&
                           fields[kSystemTime] == "0" && fields[kChildrensFaults] == "0";
  return ProcessInfo{.id = {pid, to_integer<uint64_t>(fields[kStartTime]).value_or(0)},
                     .parent = to_integer<int>(fields[kParent]).value_or(0),
                     .name = stat->substr(open + 1, close - open - 1),
                     .stopped = fields[kState] == "T",
                     .just_forked = just_forked};
}

bool is_alive(const ProcessId& process) {
  const auto now = inspect_process(process.pid);
  return now && now->id == process;
}

bool is_named(const ProcessInfo& process, const Strings& names) {
  constexpr size_t kKernelNameLength = 15;
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return name.substr(0, kKernelNameLength) == process.name;
  });
}

std::optional<UserId> user_of(int pid) {
  struct stat folder {};
  if (::stat(formatted("/proc/{}", pid).c_str(), &folder) != 0) return std::nullopt;
  return folder.st_uid;
}

std::optional<std::string> status_field(int pid, std::string_view name) {
  const std::string status = process_file(pid, "status");
  const std::string key = formatted("\n{}:\t", name);
  const size_t at = status.find(key);
  if (at == std::string::npos) return std::nullopt;
  const size_t start = at + key.size();
  return status.substr(start, status.find('\n', start) - start);
}

std::optional<UserId> real_user_of(int pid) {
  const std::string ids = status_field(pid, "Uid").value_or("");
  return to_integer<UserId>(ids.substr(0, ids.find('\t')));
}

Strings stat_fields(int pid) {
  const std::string stat = process_file(pid, "stat");
  return split(std::string_view(stat).substr(stat.rfind(')') + 1), " \n");
}

bool catches_signal(int pid, int signal) {
  const auto caught = to_integer<uint64_t>(status_field(pid, "SigCgt").value_or(""), 16);
  return (caught.value_or(0) >> static_cast<unsigned>(signal - 1) & 1U) != 0;
}

std::vector<int> children_of(int pid) {
  std::vector<int> children;
  for (const std::string& thread : list_folder(formatted("/proc/{}/task", pid))) {
    const auto listed = read_file(formatted("/proc/{}/task/{}/children", pid, thread));
    for (const std::string& child : split(listed.value_or(""), " ")) {
      if (const auto number = to_integer<int>(child)) children.push_back(*number);
    }
  }
  return children;
}

Fd open_pidfd(int pid) { return Fd(static_cast<int>(::syscall(kernel::kPidfdOpen, pid, 0))); }

Fd open_process(const ProcessId& process) {
  Fd pidfd = open_pidfd(process.pid);
  if (!pidfd) return pidfd;
  // Checked after opening, so that the descriptor cannot be a later owner of the pid.
  if (is_alive(process)) return pidfd;
  pidfd.reset();
  errno = ESRCH;
  return pidfd;
}

bool has_exited(const Fd& pidfd) {
  pollfd entry{pidfd.get(), POLLIN, 0};
  return ::poll(&entry, 1, 0) > 0;
}

bool send_signal(const Fd& pidfd, int signal) {
  return ::syscall(kernel::kPidfdSendSignal, pidfd.get(), signal, nullptr, 0) == 0;
}

bool send_signal(const ProcessId& process, int signal) {
  const Fd pidfd = open_process(process);
  return pidfd && send_signal(pidfd, signal);
}

std::string boot_id() {
  return std::string(trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")));
}

std::optional<std::string> environment_value(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string own_agent() { return environment_value("GPU_LEASE_AGENT").value_or(""); }

int shell_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status)
                                : kExitSignalBase + WTERMSIG(wait_status);
}

}  // namespace gl::os
