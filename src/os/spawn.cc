#include "os/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <memory>

#include "os/close_from.h"
#include "os/files.h"

namespace gl::os {
namespace {

/// What a child needs until it executes. It runs in its parent's memory while the parent waits, as
/// with vfork, so it may only make system calls.
struct Start {
  std::vector<char*> arguments;
  std::vector<char*> environment;
  std::vector<Fd>
      descriptors;  ///< Numbered above their targets, so none is overwritten before use.
  int error = 0;
  alignas(16) std::array<char, size_t{64} * 1024> stack;
};

// Signals are set by system call, because glibc's functions leave out its own two, 32 and 33.
uint64_t swap_signal_mask(uint64_t blocked) {
  uint64_t before = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, &before, sizeof blocked);
  return before;
}

void reset_signals() {
  const std::array<uint64_t, 4> default_action{};
  for (int number = 1; number < NSIG; ++number)
    ::syscall(SYS_rt_sigaction, number, default_action.data(), nullptr, sizeof(uint64_t));
  swap_signal_mask(0);
}

bool place_descriptors(const std::vector<Fd>& descriptors) {
  int target = 0;
  for (const Fd& descriptor : descriptors) {
    if (::dup2(descriptor.get(), target++) < 0) return false;
  }
  return close_from(target);
}

int execute(void* shared) {
  Start& start = *static_cast<Start*>(shared);
  if (::setsid() >= 0 && place_descriptors(start.descriptors)) {
    reset_signals();
    ::execve(start.arguments.front(), start.arguments.data(), start.environment.data());
  }
  start.error = errno;
  return kExitOwnFailure;
}

}  // namespace

Result<std::string> find_companion(std::string_view name) {
  // Remembered, because the link changes when an upgrade replaces the running program.
  static const std::string folder = folder_of(real_path("/proc/self/exe"));
  std::string path = formatted("{}/{}", folder, name);
  if (exists(path)) return path;
  return fail(Code::kInternal, "{} is missing; build or install gpu-lease again", path);
}

std::vector<char*> exec_array(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Strings own_environment() {
  Strings variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

// Not posix_spawn, which can close the other descriptors only from glibc 2.34 on.
Result<int> spawn(const Strings& arguments, const Strings& environment,
                  const std::vector<int>& descriptors) {
  const auto start = std::make_unique_for_overwrite<Start>();
  start->arguments = exec_array(arguments);
  start->environment = exec_array(environment);
  const int count = static_cast<int>(descriptors.size());
  for (const int given : descriptors) {
    const Fd null = given < 0 ? open_file("/dev/null", O_RDWR) : Fd();
    if (given < 0 && !null) return cannot("open", "/dev/null");
    Fd copy(::fcntl(null ? null.get() : given, F_DUPFD_CLOEXEC, count));
    if (!copy) return cannot("start", arguments.front());
    start->descriptors.push_back(std::move(copy));
  }

  // A handler that ran in the child would change this process's memory.
  const uint64_t mask = swap_signal_mask(~uint64_t{0});
  const int pid = ::clone(execute, start->stack.data() + start->stack.size(),
                          CLONE_VM | CLONE_VFORK | SIGCHLD, start.get());
  const int error = pid < 0 ? errno : start->error;
  if (pid > 0 && error != 0) ::waitpid(pid, nullptr, 0);
  swap_signal_mask(mask);
  if (error == 0) return pid;
  errno = error;
  return cannot("start", arguments.front());
}

void reserve_standard_descriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

}  // namespace gl::os
