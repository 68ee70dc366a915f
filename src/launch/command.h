#pragma once

#include <string>

#include "base/text.h"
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

/// Finds what is wrong with it before it waits for GPUs.
Result<> check_template(const CommandTemplate& command, size_t gpu_count);

constexpr std::string_view kMaskWarning =
    "the command sets CUDA_VISIBLE_DEVICES itself, and with no fence here that can take it to "
    "another job's GPU; remove the assignment";

/// Whether its text assigns CUDA_VISIBLE_DEVICES, which only a fence makes harmless.
bool assigns_cuda_mask(const CommandTemplate& command);

/// Fills the placeholders, and no more.
Result<Command> fill_command(const CommandTemplate& command, const Placement& placement);
/// What tells CUDA, or ROCm, to use these GPUs. `own` are the job's --env variables.
Strings mask_variables(const std::string& mask, bool amd, const Strings& own = {});
/// Fails if GPU_LEASE_ROCM_MASK, in `own` or else in the environment, has no meaning.
Result<> check_rocm_choice(const Strings& own);
/// What makes PyTorch meet on this port, less each variable that the user has set.
Strings port_variables(int port, const Strings& own);
/// Tells a job that has booked processors how many threads to start, unless the user has.
Strings thread_variables(int cpus, size_t gpus, const Strings& own);
/// Sets GPU_LEASE_DEADLINE, or with no deadline removes one that was inherited.
std::string deadline_variable(std::optional<Duration> deadline);
/// Replaces this process. If it cannot, returns the exit status and the message.
std::pair<int, std::string> become_command(const Command& command);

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
  bool own_session;
};

/// The exit status and the message for a command that could not be executed.
std::pair<int, std::string> explain_exec_failure(const std::string& program, int error);

}  // namespace gl::launch
