#include "os/signal_names.h"

#include <array>
#include <csignal>
#include <utility>

#include "base/text.h"

namespace gl::os {

std::optional<std::string_view> signal_name(int number) {
  // glibc has such a table only from 2.32 on.
  static constexpr auto kNames = std::to_array<std::pair<int, std::string_view>>(
      {{SIGHUP, "HUP"},   {SIGINT, "INT"},       {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},
       {SIGTRAP, "TRAP"}, {SIGABRT, "ABRT"},     {SIGBUS, "BUS"},   {SIGFPE, "FPE"},
       {SIGKILL, "KILL"}, {SIGUSR1, "USR1"},     {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"},
       {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"},     {SIGTERM, "TERM"}, {SIGSTKFLT, "STKFLT"},
       {SIGCHLD, "CHLD"}, {SIGCONT, "CONT"},     {SIGSTOP, "STOP"}, {SIGTSTP, "TSTP"},
       {SIGTTIN, "TTIN"}, {SIGTTOU, "TTOU"},     {SIGURG, "URG"},   {SIGXCPU, "XCPU"},
       {SIGXFSZ, "XFSZ"}, {SIGVTALRM, "VTALRM"}, {SIGPROF, "PROF"}, {SIGWINCH, "WINCH"},
       {SIGPOLL, "POLL"}, {SIGPWR, "PWR"},       {SIGSYS, "SYS"}});
  for (const auto& [known, name] : kNames) {
    if (known == number) return name;
  }
  return std::nullopt;
}

std::optional<int> signal_named(std::string_view text) {
  if (const auto number = to_integer<int>(text); number > 0) return number;
  const std::string name = lower(text);
  for (int number = 1; number < SIGRTMIN; ++number) {
    const auto known = signal_name(number);
    if (known && (name == lower(*known) || name == "sig" + lower(*known))) return number;
  }
  return std::nullopt;
}

}  // namespace gl::os
