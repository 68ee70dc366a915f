#include "launch/exec.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "os/files.h"
#include "os/process_tree.h"
#include "os/spawn.h"

namespace gl::launch {

std::pair<int, std::string> become_command(const Command& command) {
  return explain_exec_failure(command.arguments.front(), ExecImage(command).execute());
}

ExecImage::ExecImage(const Command& command)
    : arguments(os::exec_array(command.arguments)),
      mark(command.mark),
      own_session(command.own_session) {
  arguments.insert(arguments.begin(), const_cast<char*>("/bin/sh"));
  for (char** entry = environ; *entry != nullptr; ++entry) environment.push_back(*entry);
  for (const std::string& variable : command.variables) {
    const std::string name = variable.substr(0, variable.find('=')) + "=";
    std::erase_if(environment, [&](const char* entry) {
      return std::strncmp(entry, name.c_str(), name.size()) == 0;
    });
    if (variable.starts_with(name)) environment.push_back(const_cast<char*>(variable.c_str()));
  }
  std::string_view path = "/usr/local/bin:/usr/bin:/bin";
  for (const char* entry : environment) {
    if (std::strncmp(entry, "PATH=", 5) == 0) path = entry + 5;
  }
  environment.push_back(nullptr);

  const std::string& program = command.arguments.front();
  if (program.empty() || program.find('/') != std::string::npos) {
    candidates.push_back(program);
    return;
  }
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find(':', start), path.size());
    candidates.push_back(
        formatted("{}/{}", end > start ? path.substr(start, end - start) : ".", program));
    start = end + 1;
  }
}

int ExecImage::execute() {
  // If the limit cannot be set, the tree is still followed from parent to child.
  if (mark != 0) os::set_own_mark(mark);
  if (own_session && ::setsid() >= 0 && ::isatty(STDIN_FILENO) != 0)
    ::ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  int error = ENOENT;
  for (std::string& file : candidates) {
    ::execve(file.c_str(), &arguments[1], environment.data());
    const int failure = errno;
    if (failure == ENOEXEC) {
      arguments[1] = file.data();
      ::execve(arguments[0], arguments.data(), environment.data());
      return failure;
    }
    // A folder of PATH that is closed to the caller also gives EACCES.
    const bool absent = failure == ENOENT || failure == ENOTDIR ||
                        (failure == EACCES && candidates.size() > 1 && !os::exists(file));
    if (!absent) error = failure;
  }
  return error;
}

std::pair<int, std::string> explain_exec_failure(const std::string& program, int error) {
  const std::string name = quoted_value(program);
  const bool is_path = program.find('/') != std::string::npos;
  if (error != ENOENT) {
    return {kExitNotExecutable, formatted("cannot execute {}: {}; check that it is a program with "
                                          "execute permission",
                                          name, os::error_text(error))};
  }
  if (is_path && os::exists(program)) {
    return {kExitNotFound,
            formatted("the interpreter of {} was not found; check its first line", name)};
  }
  const bool is_script = program.find(' ') != std::string::npos;
  return {kExitNotFound, formatted("command {} was not found; {}", name,
                                   is_script ? "a shell line needs a shell: -- bash -c '...'"
                                             : "check its spelling and PATH")};
}

}  // namespace gl::launch
