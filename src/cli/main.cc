// The client, under the names gpu-lease and gpuq.

#include <algorithm>
#include <array>

#include "base/version.h"
#include "cli/commands/commands.h"
#include "os/spawn.h"
#include "term/command_set.h"
#include "term/options.h"
#include "term/output.h"

namespace gl::cli {
namespace {

int version_command(const Strings& arguments) {
  if (const auto status = parse_arguments(
          {"version", "", "Name the release, as --version does.", "version"}, arguments))
    return *status;
  return print(formatted("gpu-lease {}\n", product_version()));
}

constexpr auto kCommands = std::to_array<Command>({
    {"run", "Lease GPUs to a command", run_command, "to start work", "", "srun"},
    {"submit", "Queue a background job, or a sweep of them", submit_command, "", "",
     "sbatch qsub add"},
    {"shell", "Queue an interactive shell with GPUs, and attach to it", shell_command},
    {"reserve", "Hold GPUs with no command, now or from a later time", reserve_command, "", "",
     "salloc book"},
    {"rerun", "Submit ended jobs again, or a sweep's failed tasks", rerun_command, "", "",
     "retry resubmit restart requeue"},
    {"adopt", "Give a lease to a process of yours that is on a GPU without one", adopt_command},

    {"status", "Show the GPUs, and the jobs that hold or wait for them", status_command, "to look",
     "ls list queue ps", "squeue sinfo qstat jobs gpus"},
    {"top", "The same, live", top_command, "", "", "watch"},
    {"show", "Show one job, or a sweep with the tasks that failed", show_command, "", "",
     "info describe inspect"},
    {"why", "Say why a job waits, and when it will start", why_command},
    {"logs", "Print background jobs' output and errors", logs_command, "", "log",
     "tail output cat"},
    {"wait", "Wait for jobs to end, and exit as they did", wait_command},
    {"history", "List jobs that have ended", history_command, "", "", "sacct"},
    {"calendar", "Show the week's bookings", calendar_command},
    {"usage", "Report GPU-hours by user, agent or GPU", usage_command},

    {"kill", "Stop jobs", kill_command, "to change or join a job", "cancel",
     "stop rm remove delete scancel qdel"},
    {"update", "Change what queued jobs ask for, or lower a time limit", update_command, "", "",
     "edit modify change alter"},
    {"extend", "Give jobs more time", extend_command},
    {"priority", "Reorder your own queued jobs", priority_command},
    {"hold", "Keep queued jobs from starting", hold_command},
    {"release", "Let held jobs start", release_command, "", "", "unhold"},
    {"enter", "Open a shell, or run a command, inside your running job", enter_command, "", "",
     "ssh"},
    {"attach", "Return to an interactive job's terminal", attach_command},

    {"ids", "Print the job's GPUs under every name", ids_command, "inside a job"},
    {"exec", "Give a program the job's GPUs as flags or variables", exec_command},

    {"events", "Print changes as they happen", events_command, "for other programs"},
    {"web", "Serve a dashboard, and metrics for Prometheus", web_command},
    {"mcp", "Serve coding agents over the Model Context Protocol", mcp_command},
    {"sge", "For Grid Engine: a prolog, an epilog and a starter method", sge_command},
    {"jupyter", "Add a Jupyter kernel that leases GPUs at its first cell", jupyter_command},
    {"slurm-path", "Print the folder of our sbatch, srun, squeue and the rest", slurm_path_command},
    {"job-completions", "", completions_command},

    {"doctor", "Check the set-up, and say what protection is in force", doctor_command,
     "for the set-up"},
    {"admin", "For admins: drain GPUs, reload the configuration and more", admin_command},
    {"daemon", "Run the daemon in the foreground", daemon_command},
    {"version", "Name the release", version_command},
});

int dispatch(Strings arguments) {
  if (!arguments.empty() && arguments.front() == "--version") arguments.front() = "version";
  const auto names_nothing = [](const std::string& word) {
    return word.starts_with("--") && word != "--help";
  };
  if (program_name() == "gpuq" && std::all_of(arguments.begin(), arguments.end(), names_nothing))
    arguments.insert(arguments.begin(), "status");
  return CommandSet{"", "Share the GPUs of a Linux server.", kCommands,
                    "run --count 2 --wait -- python train.py --batch-size 8\n"
                    "run --ids 0,1 -- python train.py\n"
                    "submit --command \"cd proj && python train.py\" --gpus 2 --time 12\n"
                    "run --simulate 4 -- gpu-lease ids\n"
                    "status\n--version"}
      .dispatch(std::move(arguments));
}

}  // namespace
}  // namespace gl::cli

int main(int argc, char** argv) {
  gl::os::reserve_standard_descriptors();
  return gl::cli::dispatch(gl::Strings(argv + (argc > 0 ? 1 : 0), argv + argc));
}
