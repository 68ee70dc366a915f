#include "launch/group_signal_detector.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>

#include "os/close_from.h"
#include "os/files.h"
#include "os/process_tree.h"
#include "os/socket.h"

namespace gl::launch {
namespace {

constexpr std::chrono::seconds kPatience{2};

/// Otherwise `pkill gpu-lease` would reach the detector as well, and look like a group's signal.
void take_own_name() {
  ::prctl(PR_SET_NAME, os::kDetectorName);
  const size_t length = os::read_file("/proc/self/cmdline").value_or("").size();
  if (length == 0) return;
  std::memset(program_invocation_name, 0, length);
  std::string_view(os::kDetectorName).copy(program_invocation_name, length - 1);
}

/// The detector's loop: reads a signal's number, and writes the pid that sent the detector that
/// signal, or -1 if it is not pending.
[[noreturn]] void answer_queries(int socket) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(socket, STDIN_FILENO);
  os::close_from(STDIN_FILENO + 1);
  take_own_name();
  os::send_all(STDIN_FILENO, "!");
  for (int number = 0; ::read(STDIN_FILENO, &number, sizeof number) == sizeof number;) {
    sigset_t one;
    ::sigemptyset(&one);
    ::sigaddset(&one, number);
    siginfo_t info{};
    const timespec no_wait{};
    const int sender = ::sigtimedwait(&one, &info, &no_wait) == number ? info.si_pid : -1;
    if (::write(STDIN_FILENO, &sender, sizeof sender) < 0) break;
  }
  ::_exit(0);
}

}  // namespace

GroupSignalDetector::GroupSignalDetector() {
  auto pair = os::socket_pair();
  if (!pair) return;
  // A fork with no exit signal: a plain wait does not see it, so it never counts as the job's.
  pid_ = static_cast<int>(::syscall(SYS_clone, 0, 0, 0, 0, 0));
  if (pid_ == 0) answer_queries(pair->theirs.get());
  if (pid_ < 0) return;
  pair->theirs.reset();
  // Until the detector has its own name, the daemon would take it for a process that the job left.
  char named = 0;
  if (os::wait_readable(pair->ours, kPatience) && ::read(pair->ours.get(), &named, 1) == 1)
    socket_ = std::move(pair->ours);
}

GroupSignalDetector::~GroupSignalDetector() {
  if (pid_ <= 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, __WCLONE);
}

bool GroupSignalDetector::also_got(const Signal& signal) {
  if (!socket_) return false;
  // SIGSTOP to the group stops it too. Waking it needlessly would discard a pending Ctrl-Z.
  const auto state = os::inspect_process(pid_);
  if (state && state->stopped) ::kill(pid_, SIGCONT);
  // The kernel signals a group's newest member first, so the detector has it by now.
  int sender = -1;
  const bool answered = ::write(socket_.get(), &signal.number, sizeof signal.number) > 0 &&
                        os::wait_readable(socket_, kPatience) &&
                        ::read(socket_.get(), &sender, sizeof sender) == sizeof sender;
  if (!answered) socket_.reset();
  return answered && sender == signal.sender;
}

}  // namespace gl::launch
