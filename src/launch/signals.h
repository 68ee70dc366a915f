#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <optional>

#include "base/error.h"
#include "os/fd.h"

namespace gl::launch {

struct Signal {
  int number = 0;
  int sender = 0;
  bool from_kernel = false;  ///< As from a key or a hang-up at the terminal.
};

/// Takes every signal as an event. It blocks them rather than handling them, so the dispositions
/// that the caller set (nohup's, say) reach the command untouched.
class SignalInbox {
 public:
  static Result<SignalInbox> open();

  [[nodiscard]] const os::Fd& fd() const { return fd_; }
  [[nodiscard]] std::optional<Signal> next() const;

  /// In a child: makes signals as they were before `open`.
  void restore() const;

 private:
  os::Fd fd_;
  sigset_t former_mask_{};
  bool ignored_children_ = false;
};

bool is_stop_signal(int signal);

/// A stop signal that this process has been sent and has not yet read. SIGCONT discards such a
/// signal, so a pending one is always newer than the last SIGCONT.
std::optional<int> pending_stop_signal();

/// Whether the signal would have ended this process, had it not been blocked.
bool would_terminate(int signal);

/// Lets the signal do to this process what it would have done: stop it, end it, or nothing.
void suffer(int signal);

}  // namespace gl::launch
