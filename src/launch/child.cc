#include "launch/child.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstring>

#include "os/files.h"
#include "os/socket.h"

namespace gl::launch {
namespace {

// A command travels as texts that each end in NUL: the size of the rest, the mark, the number of
// arguments, the arguments and the variables. The size tells a whole one from a dying parent's.

std::string pack(const Command& command) {
  std::string body = formatted("{}{}{}{}", command.mark, '\0', command.arguments.size(), '\0');
  for (const Strings* texts : {&command.arguments, &command.variables}) {
    for (const std::string& text : *texts) body.append(text).push_back('\0');
  }
  return std::to_string(body.size()) + '\0' + body;
}

std::optional<Command> unpack(std::string_view packed) {
  const auto next = [&packed] {
    const std::string_view text = packed.substr(0, packed.find('\0'));
    packed.remove_prefix(std::min(text.size() + 1, packed.size()));
    return text;
  };
  const auto size = to_integer<size_t>(next());
  if (size != packed.size()) return std::nullopt;
  Command command{.mark = to_integer<uint64_t>(next()).value_or(0)};
  const size_t arguments = to_integer<size_t>(next()).value_or(0);
  while (!packed.empty()) {
    (command.arguments.size() < arguments ? command.arguments : command.variables)
        .emplace_back(next());
  }
  return command;
}

[[noreturn]] void await_command(const os::Fd& parent) {
  if (const auto command = unpack(os::read_all(parent.get()).value_or(""))) {
    execute(*command);
    os::send_all(parent, std::to_string(errno));
  }
  ::_exit(kExitOwnFailure);
}

}  // namespace

Result<std::unique_ptr<Child>> Child::fork_held(const SignalInbox& signals,
                                                const std::function<void()>& introduce) {
  auto pair = os::socket_pair();
  if (!pair) return pass_on(pair);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const int pid = ::fork();
  if (pid < 0) return os::cannot("fork", "the command");
  if (pid == 0) {
    introduce();
    pair->ours.reset();
    signals.restore();
    await_command(pair->theirs);
  }
  return std::unique_ptr<Child>(new Child(pid, std::move(pair->ours)));
}

Child::~Child() {
  if (program_ || exit_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Child::release(const Command& command) {
  program_ = command.arguments.front();
  // If the child has died meanwhile, `reap` will say so.
  os::send_all(socket_, pack(command));
  ::shutdown(socket_.get(), SHUT_WR);
}

void Child::call_witness() {
  if (!witness_) witness_.emplace();
}

void Child::relay(const Signal& signal) {
  if (exit_) return;
  if (is_stop_signal(signal.number)) asked_to_stop_ = true;
  if (signal.number == SIGCONT) asked_to_stop_ = false;
  // Ours are the SIGPIPE of a write; the command's own are meant for its parent.
  const bool meant_for_us = signal.sender == pid_ || signal.sender == ::getpid();
  // A hang-up goes to a session's leader alone; the terminal's other signals go to the group.
  const bool hang_up = signal.number == SIGHUP && ::getsid(0) == ::getpid();
  const bool to_group =
      (witness_ && witness_->also_got(signal)) || (signal.from_kernel && !hang_up);
  if (meant_for_us || (to_group && ::getpgid(pid_) == ::getpgrp())) return;
  ::kill(pid_, signal.number);  // It is our child and not yet reaped, so the pid is still its own.
}

void Child::reap() {
  for (;;) {
    siginfo_t info{};
    tree_empty_ = ::waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG) != 0 && errno == ECHILD;
    if (info.si_pid == 0) return;
    if (info.si_pid != pid_ || exit_) continue;
    if (info.si_code != CLD_STOPPED) {
      note_exit(info);
    } else if (program_ && (info.si_status != SIGSTOP || asked_to_stop_)) {
      // Whoever sends SIGSTOP to the command alone will continue it alone, so that is not copied.
      suffer(info.si_status);
    }
  }
}

void Child::note_exit(const siginfo_t& info) {
  ChildExit& ended = exit_.emplace();
  std::string report;
  if (info.si_code != CLD_EXITED) {
    const char* name = ::sigabbrev_np(info.si_status);
    ended.signal = info.si_status;
    ended.status = kExitSignalBase + ended.signal;
    ended.reason = name != nullptr ? formatted("the command was killed by SIG{}", name)
                                   : formatted("the command was killed by signal {}", ended.signal);
  } else if (program_ && info.si_status == kExitOwnFailure &&
             os::receive_some(socket_, report) > 0) {
    std::tie(ended.status, ended.reason) =
        explain_exec_failure(*program_, to_integer<int>(report).value_or(EIO));
    ended.failed_to_start = true;
  } else {
    ended.status = info.si_status;
  }
}

}  // namespace gl::launch
