#include "launch/signals.h"

#include "os/files.h"

namespace gl::launch {

Result<SignalInbox> SignalInbox::open() {
  SignalInbox inbox;
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, &inbox.former_mask_);
  // Ignoring SIGCHLD would discard the command's exit status.
  inbox.ignored_children_ = ::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  inbox.fd_.reset(::signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!inbox.fd_) return os::cannot("open", "a signalfd");
  return inbox;
}

std::optional<Signal> SignalInbox::next() const {
  signalfd_siginfo info{};
  if (::read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return Signal{static_cast<int>(info.ssi_signo), static_cast<int>(info.ssi_pid),
                info.ssi_code == SI_KERNEL};
}

void SignalInbox::restore() const {
  if (ignored_children_) (void)::signal(SIGCHLD, SIG_IGN);
  ::sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
}

bool is_stop_signal(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

std::optional<int> pending_stop_signal() {
  sigset_t pending;
  if (::sigpending(&pending) != 0) return std::nullopt;
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) {
    if (::sigismember(&pending, signal) == 1) return signal;
  }
  return std::nullopt;
}

bool would_terminate(int signal) {
  if (is_stop_signal(signal) || signal == SIGCHLD || signal == SIGCONT || signal == SIGURG ||
      signal == SIGWINCH) {
    return false;
  }
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_IGN;
}

void suffer(int signal) {
  sigset_t one;
  ::sigemptyset(&one);
  ::sigaddset(&one, signal);
  (void)::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &one, nullptr);
  ::sigprocmask(SIG_BLOCK, &one, nullptr);
}

}  // namespace gl::launch
