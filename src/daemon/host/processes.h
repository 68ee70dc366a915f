#pragma once

#include "daemon/runtime/clock.h"
#include "model/job_effects.h"
#include "os/process.h"

namespace gl::daemon {

/// Asks for the processes of a job and of the jobs inside it.
struct TreeQuery {
  struct Part {
    Job job;
    std::vector<ProcessId> known;  ///< Found before, and perhaps without the job's mark.
  };

  Part own;
  std::vector<Part> inner;  ///< At every depth.
  Strings helpers;          ///< The names of programs that keep no lease.
  Strings launchers;        ///< And of those that a signal for the program goes past.
  std::vector<ProcessId> awaited;
  ProcessAction action = ProcessAction::kLook;
  Warning warning;  ///< For `kWarn`.
};

struct TreeAnswer {
  event::ProcessesListed list;
  std::vector<ProcessId> own_members;  ///< Without those of the jobs inside it.
  /// The awaited programs that are left, or else the oldest member.
  std::vector<ProcessId> to_watch;
  /// To be paused when one of those programs ends, or torchrun would stop the rest as failed.
  std::vector<ProcessId> launchers;
  int refused_signal = 0;  ///< One that the daemon was not allowed to send.
};

/// Looks at processes and follows them. `LinuxProcesses` is the real one.
class Processes {
 public:
  virtual ~Processes() = default;

  /// Nothing if the process has exited, or cannot be seen from here.
  [[nodiscard]] virtual std::optional<os::ProcessInfo> inspect(int pid) const = 0;
  [[nodiscard]] virtual std::optional<UserId> user_of(int pid) const = 0;
  [[nodiscard]] virtual std::optional<uint64_t> mark_of(int pid) const = 0;
  /// The jobs whose cgroups the process is in, innermost first.
  [[nodiscard]] virtual std::vector<JobId> jobs_around(int pid) const = 0;
  /// If the process is in a container, the user whose runtime made the container.
  [[nodiscard]] virtual std::optional<UserId> container_starter(int pid) const = 0;

  /// Null if the process has exited already.
  [[nodiscard]] virtual Registration watch_exit(const ProcessId& process, Callback on_exit) = 0;

  virtual void pause(const ProcessId& process) = 0;

  /// May call back at once, but only if that took no search of all processes.
  virtual void list(TreeQuery query, std::function<void(const TreeAnswer&)> done) = 0;
};

}  // namespace gl::daemon
