// Executing a command whose placeholders have been filled.
#pragma once

#include <string>

#include "base/text.h"
#include "model/host.h"

namespace gl::launch {

/// What to execute.
struct Command {
  Strings arguments;
  /// NAME=VALUE, on top of the inherited environment, or NAME to remove it. The last of a name
  /// wins.
  Strings variables;
  uint64_t mark = 0;
  Cores cores;               ///< To run on; empty for any.
  bool own_session = false;  ///< With standard input as its terminal, if that is one.
};

/// Replaces this process. If it cannot, returns the exit status and the message.
std::pair<int, std::string> become_command(const Command& command);

/// A command in the form that execve takes, so that a child has nothing to work out or allocate.
/// It points into the Command.
struct ExecImage {
  explicit ExecImage(const Command& command);

  /// Replaces the calling process, trying each candidate as execvp would. Returns the errno.
  [[nodiscard]] int execute();

  Strings candidates;            ///< Where the program may be, by the command's own PATH.
  std::vector<char*> arguments;  ///< With a spare first slot, for a script that needs /bin/sh.
  std::vector<char*> environment;
  uint64_t mark;
  bool own_session;
};

/// The exit status and the message for a command that could not be executed.
std::pair<int, std::string> explain_exec_failure(const std::string& program, int error);

}  // namespace gl::launch
