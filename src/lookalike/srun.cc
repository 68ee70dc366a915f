// Outside a job, `srun` gets one as `gpu-lease run` does. Inside, it starts a step. A step that
// takes only part of its job is a job inside that one, so that such steps take turns.

#include <algorithm>

#include "cli/session/foreground_job.h"
#include "launch/batch_script.h"
#include "lookalike/allocation.h"
#include "lookalike/commands.h"
#include "lookalike/job_variables.h"
#include "lookalike/step.h"
#include "os/files.h"
#include "os/process.h"
#include "os/socket.h"
#include "os/spawn.h"
#include "term/options.h"

namespace gl::lookalike {
namespace {

int own_number(const char* variable) { return os::environment_number<int>(variable).value_or(0); }

/// The flags, after those that a step inherits from its job.
Given with_inherited(const Given& line) {
  Given given;
  const auto inherit = [&](const char* flag, const char* variable) {
    if (const auto value = os::environment_value(variable)) given.add(flag, *value);
  };
  if (!line.has("ntasks-per-node")) inherit("ntasks", "SLURM_NTASKS");
  if (line.last_of({"gres", "gpus", "gpus-per-node", "gpus-per-task", "ntasks-per-gpu"}) ==
      nullptr) {
    inherit("gpus-per-task", "SLURM_GPUS_PER_TASK");
    inherit("ntasks-per-gpu", "SLURM_NTASKS_PER_GPU");
    inherit("gpu-bind", "SLURM_GPU_BIND");
  }
  inherit("cpus-per-task", "SLURM_CPUS_PER_TASK");
  inherit("cpus-per-task", "SRUN_CPUS_PER_TASK");
  inherit("overcommit", "SLURM_OVERCOMMIT");
  inherit("overlap", "SLURM_OVERLAP");
  inherit("open-mode", "SLURM_OPEN_MODE");
  inherit("kill-on-bad-exit", "SLURM_KILL_BAD_EXIT");
  given.add_all(line);
  return given;
}

Result<> check_step_flags(const Given& given, const Shape& shape) {
  if (given.operands.empty())
    return fail(Code::kUsage, "no command to run; write it like 'srun --gpus 1 python train.py'");
  if (given.value("mpi").value_or("none") != "none")
    return cannot_honour(formatted("--mpi {}", quoted_value(given.text("mpi"))),
                         "start an MPI program with mpirun");
  if (given.has("pty") && shape.tasks > 1)
    return cannot_honour("--pty with several tasks", "add -n1");
  for (const std::string& how : given.list("cpu-bind")) {
    const auto known = {"none", "no", "cores", "threads", "quiet", "q", "verbose", "v"};
    if (std::find(known.begin(), known.end(), how) == known.end())
      return cannot_honour(formatted("--cpu-bind {}", quoted_value(how)),
                           "use cores, threads or none");
  }
  return check_placement(given);
}

/// A second `srun` with the same words starts the tasks. It has no other children, whereas this
/// process may have a shell's, as with `srun python train.py > >(tee log)`.
Result<launch::Command> step_command(const Strings& words) {
  const auto folder = os::find_companion(launch::kLookAlikeFolder);
  if (!folder) return pass_on(folder);
  launch::Command command{{*folder + "/srun"}, {formatted("{}=1", kPlacedVariable)}};
  command.arguments.insert(command.arguments.end(), words.begin(), words.end());
  command.variables.push_back(
      "PATH=" + launch::path_with_look_alikes(os::environment_value("PATH").value_or("")));
  return command;
}

Result<int> run_in_place(const Strings& words) {
  auto command = step_command(words);
  const auto signals = command ? launch::SignalInbox::open() : pass_on(command);
  const auto step = signals ? launch::Child::start_paused(*signals, {}, "") : pass_on(signals);
  if (!step) return pass_on(step);
  launch::Child& child = **step;
  child.release(std::move(*command));
  child.start_detector();
  for (;;) {
    if (const auto& exit = child.exit())
      return exit->failed_to_start ? fail(Code::kInternal, "{}", exit->reason)
                                   : Result<int>(exit->status);
    os::wait_readable(signals->fd(), std::chrono::hours(1));
    while (const auto signal = signals->next())
      signal->number == SIGCHLD ? child.reap() : child.relay(*signal);
  }
}

Result<int> run_in_new_job(JobRequest job, const Given& given, const Strings& words) {
  const auto endpoint = local_endpoint();
  const auto step = endpoint ? step_command(words) : pass_on(endpoint);
  const auto inside =
      job.spec.reservation.empty() ? 0 : cli::parse_one_job_id({job.spec.reservation});
  if (!step || !inside) return step ? pass_on(inside) : pass_on(step);
  launch::CommandTemplate command{{}, std::exchange(job.spec.script.variables, {})};
  for (const std::string& word : step->arguments) command.arguments.push_back(as_literal(word));
  for (const std::string& one : step->variables) command.variables.push_back(as_literal(one));
  job.spec.command = shell_words(given.operands).substr(0, kLongestCommandText);
  cli::RunPlan plan{
      *endpoint, {.job = std::move(job), .inside = *inside, .wait = true}, std::move(command)};
  if (given.has("immediate")) {
    auto patience = given.text("immediate").empty() ? 0 : given.number("immediate", 0);
    if (!patience) return patience;
    plan.request.wait = *patience > 0;
    if (*patience > 0) plan.wait_timeout = std::chrono::seconds(*patience);
  }
  auto link = cli::DaemonLink::connect(*endpoint);
  auto signals = link ? launch::SignalInbox::open() : pass_on(link);
  if (!signals) return pass_on(signals);
  cli::ForegroundJob foreground(std::move(plan), std::move(*link), std::move(*signals));
  const int status = foreground.supervise();
  return foreground.has_started() || status > kExitSignalBase ? status : 1;
}

bool takes_part_of_job(const Given& given, const Given& line, const Shape& shape) {
  if (given.has("overlap")) return false;
  const int gpus = own_number("GPU_LEASE_COUNT");
  return shape.gpus.value_or(gpus) != gpus || shape.ram > 0 ||
         line.last_of({"exact", "exclusive", "time", "signal", "gres", "gpus", "gpus-per-node"}) !=
             nullptr ||
         (line.has("cpus-per-task") && shape.cpus < own_number("GPU_LEASE_CPUS"));
}

Result<int> run_in_own_job(const Given& given, const Given& line, Shape shape,
                           const Strings& words) {
  const int cpus = own_number("GPU_LEASE_CPUS");
  if (cpus > 0 && shape.cpus > cpus && !given.has("overcommit")) {
    return fail(Code::kImpossible,
                "the step needs {}, and its job has {}; ask for fewer, or add --overcommit",
                counted(shape.cpus, "processor"), cpus);
  }
  if (const int gpus = own_number("GPU_LEASE_COUNT"); shape.gpus > gpus) {
    return fail(Code::kImpossible,
                "the step needs {}, and its job has {}; ask for the job with more --gpus",
                counted(shape.gpus.value_or(0), "GPU"), gpus);
  }
  if (given.has("overlap") && (shape.ram > 0 || given.has("time")))
    return cannot_honour("--overlap with --mem or --time", "drop one of them");
  if (!takes_part_of_job(given, line, shape)) return run_in_place(words);
  shape.gpus = shape.gpus.value_or(own_number("GPU_LEASE_COUNT"));
  shape.names_cpus = cpus > 0;
  auto job = read_allocation(given, shape, os::environment_value("SLURM_JOB_NAME").value_or(""));
  if (!job) return pass_on(job);
  job->spec.script.variables.clear();
  job->spec.reservation.clear();
  job->spec.slurm_labels.emplace_back("step=1");
  return run_in_new_job(std::move(*job), given, words);
}

Result<int> srun(const Given& line, const Strings& words) {
  const bool is_inside = launch::is_in_own_slurm_job();
  const Given given = is_inside ? with_inherited(line) : line;
  const auto shape = read_shape(given);
  const auto checked = shape ? check_step_flags(given, *shape) : pass_on(shape);
  if (!checked) return pass_on(checked);
  if (os::environment_value(kPlacedVariable)) return run_step(given, *shape);
  if (const auto id = given.value("jobid");
      id && (!is_inside || id != os::environment_value("SLURM_JOB_ID")))
    return cannot_honour("--jobid", formatted("use 'gpuq enter {}'", printable(*id)));
  if (is_inside) return run_in_own_job(given, line, *shape, words);
  if (given.has("exclusive"))
    return cannot_honour(
        "--exclusive",
        "the machine is shared, so ask for what you need with --gpus and --cpus-per-task");
  const std::string& program = given.operands.front();
  auto job = read_allocation(given, *shape, program.substr(program.rfind('/') + 1));
  if (!job) return pass_on(job);
  job->spec.slurm_labels.push_back("command=" + program);
  return run_in_new_job(std::move(*job), given, words);
}

}  // namespace

Command srun_command() {
  constexpr const char* kUseSbatch = "give it to sbatch";
  return {with_allocation_flags(
              {"srun [OPTIONS] COMMAND [ARGUMENT...]",
               "Run a command once for each task: inside a job as a step of it, or else as a job.",
               {{"label", 'l', "", "Put the task's rank before each line"},
                {"input", 'i', "PATTERN", "A file for input, or none"},
                {"pty", 0, "", "For a shell, which keeps your terminal"},
                {"unbuffered", 'u', "", "Accepted: srun holds nothing back"},
                {"exact", 0, "", "Take only what is asked for, and take turns"},
                {"exclusive", 0, "", "The same, inside a job"},
                {"overlap", 0, "", "Share with the job's other steps"},
                {"kill-on-bad-exit", 'K', "[=0]", "Stop all tasks if one fails"},
                {"wait", 'W', "SECONDS", "Kill all tasks that long after one ends"},
                {"immediate", 'I', "[=SECONDS]", "Wait no longer than that for a start"},
                {"cpu-bind", 0, "HOW", "cores, threads or none", nullptr, "cpu_bind"},
                {"mpi", 0, "none", "As it always is"},
                {"jobid", 0, "ID", "It must be the job around it"},
                {"verbose", 'v', "", "Accepted: there is no more to say"}},
               {{"dependency", 'd', kUseSbatch},
                {"begin", 'b', kUseSbatch},
                {"hold", 'H', kUseSbatch},
                {"mail-type", 0, kUseSbatch},
                {"multi-prog", 0, "have one script choose by SLURM_PROCID"},
                {"x11", 0, "the command keeps your DISPLAY, so drop it"}}}),
          srun};
}

}  // namespace gl::lookalike
