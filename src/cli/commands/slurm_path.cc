#include "cli/commands/commands.h"
#include "launch/batch_script.h"
#include "os/spawn.h"
#include "term/options.h"
#include "term/output.h"

namespace gl::cli {

int slurm_path_command(const Strings& arguments) {
  const Syntax syntax{
      .command = "slurm-path",
      .synopsis = "",
      .about =
          "Print the folder of the look-alikes of sbatch, srun, squeue, scancel, sacct, sinfo and\n"
          "scontrol. With it on PATH, scripts and launchers that know only Slurm queue their jobs\n"
          "here: export PATH=\"$(gpu-lease slurm-path):$PATH\"",
      .examples = "slurm-path"};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto folder = os::find_companion(launch::kLookAlikeFolder);
  return folder ? print(*folder + "\n") : report(folder.error());
}

}  // namespace gl::cli
