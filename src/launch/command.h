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
  Strings variables;  ///< NAME=VALUE, set in this order on top of the inherited environment.
  uint64_t mark = 0;
};

/// Finds what is wrong with it before it waits for GPUs.
Result<> check_template(const CommandTemplate& command, size_t gpu_count);

/// Whether its text assigns CUDA_VISIBLE_DEVICES, which only a fence makes harmless.
bool assigns_cuda_mask(const CommandTemplate& command);

/// Fills the placeholders and adds the variables that tell a job its GPUs.
Result<Command> prepare_command(const CommandTemplate& command, const protocol::Granted& grant);

/// Replaces the calling process with the command. If it returns, errno says why.
void execute(const Command& command);

/// The exit status and the message for a command that could not be executed.
std::pair<int, std::string> explain_exec_failure(const std::string& program, int error);

}  // namespace gl::launch
