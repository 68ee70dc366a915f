#include "launch/child.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>

#include "os/files.h"
#include "os/host_use.h"
#include "os/signal_names.h"
#include "os/socket.h"

namespace gl::launch {

// The child shares this process's memory until it executes, as with vfork: copying the address
// space would be the largest cost of a short run. So it may only make system calls, and it shares
// errno; in the instant between `release` and its exec, this process makes no call that is meant to
// fail.
struct Child::Shared {
  const SignalInbox* signals = nullptr;
  int daemon = -1;
  std::string introduction;
  os::Fd our_end;
  int child_end = -1;
  Command command;
  std::optional<ExecImage> image;
  std::atomic<int> exec_error = 0;
  alignas(16) std::array<char, size_t{64} * 1024> stack;
};

Child::Child(std::unique_ptr<Shared> shared) : shared_(std::move(shared)) {}

int Child::hold_then_execute(void* shared) {
  Shared& held = *static_cast<Shared*>(shared);
  if (held.daemon >= 0) {
    os::send_all(held.daemon, held.introduction);
    ::close(held.daemon);
  }
  ::close(held.our_end.get());
  char go = 0;
  if (::read(held.child_end, &go, 1) == 1 && held.image) {
    held.signals->restore();
    held.exec_error = held.image->execute();
  }
  ::_exit(kExitOwnFailure);
}

Result<std::unique_ptr<Child>> Child::start_paused(const SignalInbox& signals, const os::Fd& daemon,
                                                   std::string introduction) {
  auto pair = os::socket_pair();
  if (!pair) return pass_on(pair);
  // Not value-initialised, which would touch every page of the stack.
  std::unique_ptr<Child> child(new Child(std::make_unique_for_overwrite<Shared>()));
  Shared& held = *child->shared_;
  held.signals = &signals;
  held.daemon = daemon.get();
  held.introduction = std::move(introduction);
  held.our_end = std::move(pair->ours);
  held.child_end = pair->theirs.get();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  child->pid_ =
      ::clone(hold_then_execute, held.stack.data() + held.stack.size(), CLONE_VM | SIGCHLD, &held);
  if (child->pid_ < 0) return os::cannot("start", "the command");
  return child;
}

Child::~Child() {
  if (pid_ <= 0 || released_ || exit_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Child::release(Command command) {
  shared_->command = std::move(command);
  shared_->image.emplace(shared_->command);
  // This fails if the owner's cpuset has none of the cores. The job then runs in that cpuset.
  if (!shared_->command.cores.empty()) os::set_affinity(pid_, shared_->command.cores);
  released_ = true;
  // If the child has died meanwhile, `reap` will say so.
  os::send_all(shared_->our_end.get(), "!");
}

void Child::start_detector() {
  if (!detector_) detector_.emplace();
}

void Child::relay(const Signal& signal) {
  if (exit_) return;
  if (is_stop_signal(signal.number)) asked_to_stop_ = true;
  if (signal.number == SIGCONT) asked_to_stop_ = false;
  // A signal from this process is the SIGPIPE of a write. One from the command is for its parent.
  const bool meant_for_us = signal.sender == pid_ || signal.sender == ::getpid();
  // A hang-up goes to a session's leader alone; the terminal's other signals go to the group.
  const bool hang_up = signal.number == SIGHUP && ::getsid(0) == ::getpid();
  const bool to_group =
      (detector_ && detector_->also_got(signal)) || (signal.from_kernel && !hang_up);
  if (meant_for_us || (to_group && ::getpgid(pid_) == ::getpgrp())) return;
  ::kill(pid_, signal.number);  // It is our child and not yet reaped, so the pid is still its own.
  // A Ctrl-Z just after `fg` discards the detector's SIGCONT, so the one of `fg` can be passed on
  // by mistake. It has then cancelled the newer stop, which the command must be sent again.
  if (const auto stop = signal.number == SIGCONT ? pending_stop_signal() : std::nullopt)
    ::kill(pid_, *stop);
}

void Child::reap() {
  for (;;) {
    siginfo_t info{};
    tree_empty_ = ::waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG) != 0 && errno == ECHILD;
    if (info.si_pid == 0) return;
    if (info.si_pid != pid_ || exit_) continue;
    if (info.si_code != CLD_STOPPED) {
      note_exit(info);
    } else if (released_ && !shared_->command.own_session &&
               (info.si_status != SIGSTOP || asked_to_stop_ || pending_stop_signal())) {
      // Whoever sends SIGSTOP to the command alone will continue it alone, so that is not copied.
      // But a command may answer Ctrl-Z with SIGSTOP, and SIGCHLD is read before SIGTSTP.
      suffer(info.si_status);
    }
  }
}

void Child::note_exit(const siginfo_t& info) {
  ChildExit& ended = exit_.emplace();
  if (info.si_code != CLD_EXITED) {
    const auto name = os::signal_name(info.si_status);
    ended.signal = info.si_status;
    ended.status = kExitSignalBase + ended.signal;
    ended.reason = name ? formatted("the command was killed by SIG{}", *name)
                        : formatted("the command was killed by signal {}", ended.signal);
  } else if (shared_->exec_error != 0) {
    std::tie(ended.status, ended.reason) =
        explain_exec_failure(shared_->command.arguments.front(), shared_->exec_error);
    ended.failed_to_start = true;
  } else {
    ended.status = info.si_status;
  }
}

}  // namespace gl::launch
