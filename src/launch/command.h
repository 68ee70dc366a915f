#pragma once

#include <string>

#include "base/text.h"
#include "launch/exec.h"
#include "launch/placement.h"
#include "protocol/messages.h"

namespace gl::launch {

/// What a user asked to run, placeholders and all.
struct CommandTemplate {
  Strings arguments;
  Strings variables;   ///< NAME=VALUE
  bool shell = false;  ///< The one argument is a line for bash.
  std::optional<Task> task;
};

/// Finds what is wrong with a command before its job waits for GPUs.
Result<> check_template(const CommandTemplate& command, size_t gpu_count);

constexpr std::string_view kMaskWarning =
    "the command sets CUDA_VISIBLE_DEVICES itself, and with no fence here that can take it to "
    "another job's GPU; remove the assignment";

/// Whether its text assigns CUDA_VISIBLE_DEVICES, which only a fence makes harmless.
bool assigns_cuda_mask(const CommandTemplate& command);

/// Fills the placeholders, and no more.
Result<Command> fill_command(const CommandTemplate& command, const Placement& placement);
/// Fills the placeholders and adds the variables that tell a job its GPUs.
Result<Command> prepare_command(const CommandTemplate& command, const protocol::Granted& grant);

}  // namespace gl::launch
