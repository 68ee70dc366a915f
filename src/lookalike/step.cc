#include "lookalike/step.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "launch/batch_script.h"
#include "launch/signals.h"
#include "lookalike/allocation.h"
#include "lookalike/commands.h"
#include "lookalike/task_streams.h"
#include "lookalike/task_variables.h"
#include "lookalike/values.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/host_use.h"
#include "os/process.h"
#include "os/process_tree.h"
#include "os/spawn.h"

namespace gl::lookalike {
namespace {

std::string job_variable(const char* name) { return os::environment_value(name).value_or(""); }

/// In a job that `srun` has made, the first step keeps the count for those inside it.
Result<int> take_step_number(std::optional<launch::SharedFile>& own_counter) {
  os::Fd counter = os::open_file(job_variable(launch::kStepsVariable), O_WRONLY | O_APPEND);
  if (counter && os::write_all(counter.get(), "."))
    return static_cast<int>(::lseek(counter.get(), 0, SEEK_CUR) - 1);
  auto made = launch::SharedFile::make("slurm_steps", ".");
  if (!made) return pass_on(made);
  ::setenv(launch::kStepsVariable,
           own_counter.emplace(std::move(*made)).path_in(::getpid()).c_str(), 1);
  return 0;
}

launch::PatternValues pattern_values(int step) {
  return {to_integer<JobId>(job_variable("SLURM_JOB_ID")).value_or(0),
          to_integer<JobId>(job_variable("SLURM_ARRAY_JOB_ID")).value_or(0),
          to_integer<int>(job_variable("SLURM_ARRAY_TASK_ID")),
          job_variable("SLURM_JOB_NAME"),
          job_variable("SLURM_JOB_USER"),
          node_name(),
          step};
}

/// What --export leaves out, as names to remove, and then what it assigns.
Strings export_changes(const Given& given) {
  const Strings before = os::own_environment();
  Strings after = before;
  const Strings assignments = apply_export(given, after);
  Strings changes;
  if (after != before) {
    for (const std::string& variable : before)
      changes.push_back(variable.substr(0, variable.find('=')));
    changes.insert(changes.end(), after.begin(), after.end());
  }
  changes.insert(changes.end(), assignments.begin(), assignments.end());
  return changes;
}

/// With --cpu-bind=cores or threads, an equal part of the job's processors.
Cores cores_of_task(const Given& given, int tasks, int rank) {
  const Strings how = given.list("cpu-bind");
  if (std::count(how.begin(), how.end(), "cores") + std::count(how.begin(), how.end(), "threads") ==
      0)
    return {};
  const Cores all = os::own_resources().cores;
  const auto each = std::max<ptrdiff_t>(std::ssize(all) / tasks, 1);
  const auto first = all.begin() + rank * each % std::ssize(all);
  return {first, first + each};
}

[[noreturn]] void become_task(launch::Command command, const TaskStreams& streams) {
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (streams.at(stream)) ::dup2(streams.at(stream).get(), stream);
  }
  if (!command.cores.empty()) os::set_affinity(0, command.cores);
  command.variables.push_back(formatted("SLURM_TASK_PID={}", ::getpid()));
  const auto [status, message] = launch::become_command(command);
  complain(message);
  ::_exit(status == kExitNotFound ? ENOENT : EACCES);  // Slurm's status is the errno.
}

/// The parent of the tasks, and of any orphan of theirs.
class Step {
 public:
  Step(const launch::SignalInbox& signals, bool stops_at_failure, std::optional<Duration> patience)
      : signals_(signals), stops_at_failure_(stops_at_failure), patience_(patience) {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  }

  Result<> start(int rank, launch::Command command, const TaskStreams& streams) {
    const pid_t pid = ::fork();
    if (pid < 0) return os::cannot("start", "a task");
    if (pid == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      signals_.restore();
      become_task(std::move(command), streams);
    }
    ranks_[pid] = rank;
    return {};
  }

  int await_tasks() {
    while (!ranks_.empty()) {
      pollfd ready{signals_.fd().get(), POLLIN, 0};
      const Duration left =
          std::max(kill_due_.value_or(Duration()) - os::monotonic_time(), Duration());
      if (::poll(&ready, 1, kill_due_ ? static_cast<int>(left.count()) : -1) == 0) {
        kill_due_.reset();
        signal_tasks(SIGKILL);
      }
      while (const auto signal = signals_.next()) on_signal(*signal);
    }
    return status_;
  }

  /// As on Slurm, what the tasks have left running ends with the step.
  static void finish(const std::vector<int>& labellers) {
    for (bool has_found = true; has_found;) {
      has_found = false;
      for (const int child : os::children_of(::getpid())) {
        if (std::find(labellers.begin(), labellers.end(), child) != labellers.end()) continue;
        // It is not yet reaped, so the pid is still its own. Its children become ours.
        if (::kill(child, SIGKILL) == 0 && ::waitpid(child, nullptr, 0) == child) has_found = true;
      }
    }
    for (const int labeller : labellers) ::waitpid(labeller, nullptr, 0);
  }

 private:
  void signal_tasks(int signal) const {
    for (const auto& [pid, rank] : ranks_) ::kill(pid, signal);
  }

  void on_signal(const launch::Signal& signal) {
    if (signal.number == SIGCHLD) return reap();
    // The parent passes on what was sent to `srun` alone. Anything else has reached the tasks too.
    if (signal.sender == ::getppid()) signal_tasks(signal.number);
    if (launch::is_stop_signal(signal.number)) launch::suffer(signal.number);
  }

  void reap() {
    int how = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &how, WNOHANG)) > 0;) {
      const auto task = ranks_.extract(pid);
      if (!task) continue;
      const int status = WIFEXITED(how) ? WEXITSTATUS(how) : kExitSignalBase + WTERMSIG(how);
      status_ = std::max(status_, status);
      if (status != 0) {
        complain(formatted("{}: task {}: {}", node_name(), task.mapped(),
                           WIFEXITED(how) ? formatted("Exited with exit code {}", status)
                                          : ::strsignal(WTERMSIG(how))));
      }
      if (status != 0 && std::exchange(stops_at_failure_, false)) {
        signal_tasks(SIGTERM);
        kill_due_ = os::monotonic_time() + kKillWait;
      }
      if (patience_)
        kill_due_ = std::min(kill_due_.value_or(kNever), os::monotonic_time() + *patience_);
    }
  }

  /// Slurm's usual time from SIGTERM to SIGKILL.
  static constexpr Duration kKillWait = std::chrono::seconds(30);

  const launch::SignalInbox& signals_;
  bool stops_at_failure_;
  std::optional<Duration> patience_;  ///< For the other tasks, once one has ended.
  std::map<pid_t, int> ranks_;        ///< Of those that run.
  std::optional<Duration> kill_due_;
  int status_ = 0;
};

Result<std::vector<launch::Command>> task_commands(const Given& given, const Shape& shape,
                                                   int step) {
  const Strings exported = export_changes(given);
  std::vector<launch::Command> commands;
  for (int rank = 0; rank < shape.tasks; ++rank) {
    auto variables = task_variables(given, shape, step, rank);
    if (!variables) return pass_on(variables);
    variables->insert(variables->begin(), exported.begin(), exported.end());
    commands.push_back(
        {given.operands, std::move(*variables), 0, cores_of_task(given, shape.tasks, rank)});
  }
  return commands;
}

}  // namespace

Result<int> run_step(const Given& given, const Shape& shape) {
  ::prctl(PR_SET_NAME, os::kStepName);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (const auto folder = given.value("chdir")) {
    if (::chdir(folder->c_str()) != 0) return os::cannot("enter the folder of --chdir,", *folder);
    ::setenv("PWD", os::real_path(".").c_str(), 1);
  }
  std::optional<launch::SharedFile> counter;
  const auto patience = given.number("wait", 0);
  const auto number = patience ? take_step_number(counter) : patience;
  auto commands = number ? task_commands(given, shape, *number) : pass_on(number);
  if (!commands) return pass_on(commands);
  const auto signals = launch::SignalInbox::open();
  auto streams =
      signals ? open_streams(given, shape.tasks, pattern_values(*number)) : pass_on(signals);
  if (!streams) return pass_on(streams);
  Step step(
      *signals, given.value("kill-on-bad-exit").value_or("0") != "0",
      *patience > 0 ? std::optional<Duration>(std::chrono::seconds(*patience)) : std::nullopt);
  for (int rank = 0; rank < shape.tasks; ++rank) {
    if (auto started = step.start(rank, std::move((*commands)[rank]), streams->tasks[rank]);
        !started)
      return pass_on(started);
  }
  streams->tasks.clear();
  const int status = step.await_tasks();
  Step::finish(streams->labellers);
  return status;
}

}  // namespace gl::lookalike
