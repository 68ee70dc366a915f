#include "os/spawn.h"

#include <fcntl.h>
#include <spawn.h>

#include <csignal>

#include "os/files.h"

namespace gl::os {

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

Result<int> spawn(const Strings& arguments, const Strings& environment,
                  const std::vector<int>& descriptors) {
  const int count = static_cast<int>(descriptors.size());
  std::vector<Fd> copies;  // Numbered above the targets, so that none is overwritten before use.
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < count; ++target) {
    if (descriptors[target] < 0) {
      ::posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    } else {
      copies.emplace_back(::fcntl(descriptors[target], F_DUPFD_CLOEXEC, count));
      ::posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
    }
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, count);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, arguments.front().c_str(), &actions, &attributes,
                                  exec_array(arguments).data(), exec_array(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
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
