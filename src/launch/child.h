#pragma once

#include <memory>
#include <optional>

#include "launch/command.h"
#include "launch/group_signal_detector.h"
#include "launch/signals.h"
#include "os/fd.h"

namespace gl::launch {

struct ChildExit {
  int status = 0;  ///< As a shell reports it: the exit code, or 128 + the signal.
  int signal = 0;
  std::string reason;  ///< Empty for a plain exit.
  bool failed_to_start = false;
};

/// The process that becomes the command. It is started early and held, so that the daemon can put
/// it in the job's cgroup before it executes anything. The caller becomes a subreaper.
class Child {
 public:
  /// The child writes `introduction` to `daemon`, if that is open, and then waits for `release`.
  static Result<std::unique_ptr<Child>> start_paused(const SignalInbox& signals,
                                                     const os::Fd& daemon,
                                                     std::string introduction);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  /// Kills a child that is still held.
  ~Child();

  void release(Command command);

  /// From now on, tells signals to the group from those to this process alone.
  void start_detector();

  /// Passes the signal on, unless the command has had it already.
  void relay(const Signal& signal);

  /// Reaps whatever has ended. If the command was suspended from its terminal, this process stops
  /// too, so that the shell takes over.
  void reap();

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] const std::optional<ChildExit>& exit() const { return exit_; }

  /// Whether, at the last `reap`, no descendant of the command was left.
  [[nodiscard]] bool tree_empty() const { return tree_empty_; }

 private:
  struct Shared;
  explicit Child(std::unique_ptr<Shared> shared);
  static int hold_then_execute(void* shared);
  void note_exit(const siginfo_t& info);

  std::unique_ptr<Shared> shared_;
  int pid_ = 0;
  bool released_ = false;
  std::optional<GroupSignalDetector> detector_;
  std::optional<ChildExit> exit_;
  bool tree_empty_ = false;
  bool asked_to_stop_ = false;
};

}  // namespace gl::launch
