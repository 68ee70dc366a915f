#pragma once

#include "client/daemon_link.h"
#include "lookalike/flags.h"

namespace gl::lookalike {

struct Command {
  Syntax syntax;
  /// Returns the exit status. `words` is the command line that `given` was read from.
  Result<int> (*run)(const Given& given, const Strings& words);
};

Command sacct_command();
Command sbatch_command();
Command scancel_command();
Command scontrol_command();
Command sinfo_command();
Command squeue_command();
Command srun_command();

/// The daemon of this machine. The look-alikes never speak to the Slurm back end.
Result<cli::Endpoint> local_endpoint();
Result<cli::DaemonLink> connect_to_daemon();

/// "sbatch: error: ...", on stderr.
void complain(std::string_view message, std::string_view level = "error");

/// Writes a command's result, and returns its exit status.
Result<int> put(std::string_view text);

}  // namespace gl::lookalike
