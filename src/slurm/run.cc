#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "launch/exec.h"
#include "launch/signals.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/process_tree.h"
#include "os/socket.h"
#include "slurm/job_options.h"
#include "slurm/jobs.h"
#include "slurm/start.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

using namespace std::chrono_literals;

/// sbatch takes processors and memory from SBATCH_ variables, and srun only from SLURM_ ones.
/// These options make the SBATCH_ variables serve both. Where srun's own are set, they decide.
Strings sizes_for_srun(const Spec& job) {
  const auto is_set = [](const char* name) { return os::environment_value(name).has_value(); };
  Strings options;
  const auto add = [&](const char* variable, const char* option) {
    if (const auto value = os::environment_value(variable); value && !value->empty())
      options.push_back(formatted("{}={}", option, *value));
  };
  if (job.gpus.count == 0) return options;
  if (job.host.cpus == 0 && !is_set("SLURM_CPUS_PER_GPU") && !is_set("SLURM_CPUS_PER_TASK") &&
      !is_set("SRUN_CPUS_PER_TASK"))
    add("SBATCH_CPUS_PER_GPU", "--cpus-per-gpu");
  if (job.host.ram == 0 && !is_set("SLURM_MEM_PER_GPU") && !is_set("SLURM_MEM_PER_CPU") &&
      !is_set("SLURM_MEM_PER_NODE")) {
    add("SBATCH_MEM_PER_GPU", "--mem-per-gpu");
    add("SBATCH_MEM_PER_CPU", "--mem-per-cpu");
    add("SBATCH_MEM_PER_NODE", "--mem");
  }
  return options;
}

/// srun would answer SIGTERM or SIGHUP by killing the command outright.
void relay(int signal, pid_t srun, const std::string& token) {
  const auto job = signal == SIGTERM || signal == SIGHUP ? find_run(token) : std::nullopt;
  if (!job || !job->started_at ||
      !ask({"scancel", formatted("--signal={}", signal), std::to_string(job->id)}))
    ::kill(srun, signal);
}

/// The job of an srun that has exited. Slurm tells its outcome only once it has cleaned up after
/// it, which is worth a short wait if it may have reached its time limit.
std::optional<protocol::JobView> find_ended_run(const std::string& token) {
  const Duration exited = os::wall_time();
  const Duration latest = os::monotonic_time() + 5s;
  for (;;) {
    auto job = find_run(token);
    const bool is_in_doubt =
        job && job->state == JobState::kRunning && had_used_its_time(*job, exited);
    if (!is_in_doubt || os::monotonic_time() >= latest) return job;
    std::this_thread::sleep_for(200ms);
  }
}

/// Passes signals on, as the caller knows of this process alone.
Result<int> supervise(const Strings& command, const std::string& token) {
  const auto signals = launch::SignalInbox::open();
  if (!signals) return pass_on(signals);
  const pid_t child = ::fork();
  if (child < 0) return os::cannot("start", "srun");
  if (child == 0) {
    signals->restore();
    ::_exit(launch::become_command({command, {"SLURM_EXIT_IMMEDIATE=75", "SLURM_EXIT_ERROR=125"}})
                .first);
  }
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    os::wait_readable(signals->fd(), std::nullopt);
    const auto signal = signals->next();
    if (signal && signal->number != SIGCHLD && !signal->from_kernel)
      relay(signal->number, child, token);
  }
  return os::shell_status(status);
}

}  // namespace

Result<int> run(const protocol::ForeignRun& plan) {
  const std::string token = std::to_string(os::new_mark());
  auto command = options_for(plan.job, {.token = token});
  const auto task = command ? task_command(plan.job) : command;
  const auto srun = task ? find_tool("srun") : pass_on(task);
  const auto possible = srun ? check_possible(*command) : pass_on(srun);
  if (!possible) return pass_on(possible);
  command->insert(command->begin(), {*srun, "--quiet", "--disable-status", "--kill-on-bad-exit=1"});
  for (std::string& size : sizes_for_srun(plan.job.spec)) command->push_back(std::move(size));
  const bool terminal =
      ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0;
  if (terminal && plan.job.spec.gpus.nodes == 1) command->emplace_back("--pty");
  if (!plan.wait || plan.wait_timeout)
    command->push_back(formatted(
        "--immediate={}",
        std::max<int64_t>(
            std::chrono::ceil<std::chrono::seconds>(plan.wait_timeout.value_or(0s)).count(), 1)));
  command->insert(command->end(), task->begin(), task->end());
  auto status = supervise(*command, token);
  const auto job = status && *status != 0 ? find_ended_run(token) : std::nullopt;
  if (!job) return status;
  if (!job->started_at && *status == exit_status_for(Code::kBusy))
    return fail(
        Code::kBusy, "cannot have {} now, as Slurm has none free; add --wait to queue",
        plan.job.spec.gpus.count > 0 ? counted(plan.job.spec.gpus.count, "GPU") : "processors");
  if (job->state == JobState::kTimedOut) {
    os::write_all(STDERR_FILENO,
                  formatted("gpu-lease: job {} was stopped: {}; allow more with --time\n", job->id,
                            job->reason));
    return kExitTimeLimit;
  }
  return job->state == JobState::kCancelled && !job->started_at && *status < kExitSignalBase
             ? exit_status_for(Code::kCancelled)
             : *status;
}

}  // namespace gl::slurm
