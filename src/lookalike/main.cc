// The look-alikes of Slurm's commands: one program under seven names.

#include <algorithm>

#include "base/version.h"
#include "lookalike/commands.h"
#include "os/spawn.h"
#include "term/output.h"

namespace gl::lookalike {
namespace {

constexpr auto kCommands =
    std::to_array<std::pair<std::string_view, Command (*)()>>({{"sacct", sacct_command},
                                                               {"sbatch", sbatch_command},
                                                               {"scancel", scancel_command},
                                                               {"scontrol", scontrol_command},
                                                               {"sinfo", sinfo_command},
                                                               {"squeue", squeue_command},
                                                               {"srun", srun_command}});

/// The daemon's refusals name gpu-lease's own flags.
void use_slurms_words() {
  for (const auto& [ours, theirs] : {std::pair{"--count", "--gpus"},
                                     {"--cpus", "--ntasks * --cpus-per-task ="},
                                     {"--ram", "--mem"},
                                     {"--model", "the GPU type"},
                                     {"--mig", "the GPU type"},
                                     {"--after", "--dependency"},
                                     {"--in", "--reservation"},
                                     {"--name", "--job-name"},
                                     {"--email", "--mail-user"}})
    cli::prefer_spelling({ours}, theirs);
}

Result<int> run_as(std::string_view name, const Strings& words) {
  for (const auto& [own, make] : kCommands) {
    if (own != name) continue;
    Command command = make();
    const auto& flags = command.syntax.flags;
    const bool has_h = std::any_of(flags.begin(), flags.end(),
                                   [](const Flag& flag) { return flag.letter == 'h'; });
    command.syntax.flags.push_back({"help", has_h ? '\0' : 'h', "", "Show this", nullptr, "usage"});
    command.syntax.flags.push_back({"version", 'V', "", "Name the release"});
    const auto given = command.syntax.parse(words);
    if (!given) return pass_on(given);
    if (given->has("help")) return put(command.syntax.help());
    // Programs read the second word to learn which flags they may use.
    if (given->has("version"))
      return put(formatted("slurm 24.11.0 (a look-alike from gpu-lease {})\n", product_version()));
    if (name == "sbatch" || name == "srun") use_slurms_words();
    return command.run(*given, words);
  }
  return fail(Code::kUsage,
              "call this by one of the names in the folder of 'gpu-lease slurm-path'");
}

}  // namespace
}  // namespace gl::lookalike

int main(int argc, char** argv) {
  gl::os::reserve_standard_descriptors();
  const auto status = gl::lookalike::run_as(program_invocation_short_name,
                                            gl::Strings(argv + (argc > 0 ? 1 : 0), argv + argc));
  if (!status) gl::lookalike::complain(status.error().message);
  return status.value_or(1);
}
