#pragma once

#include <string>

#include "core/text.h"
#include "protocol/messages.h"

namespace gl::launch {

/// What a user asked to run, placeholders and all.
struct CommandTemplate {
  Strings arguments;
  Strings variables;  ///< NAME=VALUE
};

/// What to execute.
struct Command {
  Strings arguments;
  Strings variables;  ///< NAME=VALUE, on top of the inherited environment. The last of a name wins.
  uint64_t mark = 0;
};

/// Finds what is wrong with it before it waits for GPUs.
Result<> check_template(const CommandTemplate& command, size_t gpu_count);

/// Whether its text assigns CUDA_VISIBLE_DEVICES, which only a fence makes harmless.
bool assigns_cuda_mask(const CommandTemplate& command);

/// Fills the placeholders and adds the variables that tell a job its GPUs.
Result<Command> prepare_command(const CommandTemplate& command, const protocol::Granted& grant);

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
};

/// The exit status and the message for a command that could not be executed.
std::pair<int, std::string> explain_exec_failure(const std::string& program, int error);

}  // namespace gl::launch
