// What a supervisor does for a job of `sbatch`.
#pragma once

#include "launch/command.h"
#include "os/fd.h"

namespace gl::launch {

/// The program behind the Slurm look-alikes, and the folder of its names. Both lie beside ours.
constexpr const char* kLookAlikeProgram = "gpu-lease-look-alike";
constexpr const char* kLookAlikeFolder = "slurm";

/// Equal to SLURM_JOB_ID where a look-alike has set that, and not a real Slurm.
constexpr const char* kOwnSlurmJobVariable = "GPU_LEASE_SLURM_JOB_ID";
/// A file to which each `srun` of a job adds a byte, and so gets its step's number.
constexpr const char* kStepsVariable = "GPU_LEASE_SLURM_STEPS";

bool is_in_own_slurm_job();

/// Whether the variable, given as NAME or NAME=VALUE, describes a Slurm job or step.
bool describes_slurm_job(std::string_view variable);

/// The PATH on which `srun` is ours: `path` itself, or that behind the look-alikes' folder.
std::string path_with_look_alikes(const std::string& path);

/// A file in memory, which no file system can hold up and nobody has to remove. It stays open
/// across exec, and its holder's other processes reach it through /proc.
class SharedFile {
 public:
  static Result<SharedFile> make(const char* name, std::string_view content);
  [[nodiscard]] std::string path_in(int holder) const;

 private:
  explicit SharedFile(os::Fd fd) : fd_(std::move(fd)) {}
  os::Fd fd_;
};

/// Must be made before the process that will run it is started, which inherits its files.
class BatchScript {
 public:
  static Result<BatchScript> open(const protocol::Launch& order);

  /// Has the process `pid` run the copy of the script in place of the command's first word.
  void adapt(Command& command, const protocol::Launch& order, int pid) const;

 private:
  BatchScript(SharedFile script, SharedFile steps)
      : script_(std::move(script)), steps_(std::move(steps)) {}
  SharedFile script_;
  SharedFile steps_;
};

}  // namespace gl::launch
