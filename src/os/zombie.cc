#include "os/zombie.h"

#include <sys/wait.h>
#include <unistd.h>

#include "os/process.h"

namespace gl::os {

std::optional<int> exit_status_of_zombie(int pid) {
  // Positions after the name; see proc_pid_stat(5).
  constexpr size_t kState = 0;
  constexpr size_t kWaitChannel = 32;
  constexpr size_t kExitCode = 49;
  const Strings fields = stat_fields(pid);
  if (fields.size() <= kExitCode || fields[kState] != "Z") return std::nullopt;
  const int status = to_integer<int>(fields[kExitCode]).value_or(0);
  // Those who may not trace the process read 0 in both of these fields.
  if (status == 0 && ::geteuid() != 0 && fields[kWaitChannel] == "0") return std::nullopt;
  return WIFEXITED(status) ? WEXITSTATUS(status) : kExitSignalBase + WTERMSIG(status);
}

}  // namespace gl::os
