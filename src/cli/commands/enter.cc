#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "launch/command.h"
#include "launch/signals.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/host_use.h"
#include "os/process.h"
#include "os/socket.h"
#include "term/output.h"

namespace gl::cli {
namespace {

using namespace std::chrono_literals;

/// A job that has only just been given its GPUs has no process yet.
Result<protocol::JobView> find_started(const EndpointOptions& endpoint, JobId id) {
  for (const Duration due = os::monotonic_time() + 10s;; ::poll(nullptr, 0, 20)) {
    auto job = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{id});
    const bool is_starting = job && job->kind == JobKind::kBackground && job->port &&
                             job->phase == Phase::kCommand && !job->pid;
    if (!is_starting || os::monotonic_time() > due) return job;
  }
}

/// The job's variables, less those that describe the terminal and the login that it came from. The
/// kernel decides whether the caller may read them.
Strings variables_of(int pid) {
  Strings variables = split(os::process_file(pid, "environ"), {"\0", 1});
  std::erase_if(variables, [](const std::string& variable) {
    const auto starts = {"TERM",   "TMUX",   "STY=", "SSH_", "DISPLAY=", "XAUTHORITY=", "COLUMNS=",
                         "LINES=", "SHLVL=", "PWD=", "PS1=", "GPG_TTY=", "KRB5CCNAME="};
    // An entry has no = if the program has written a new name for itself over its environment.
    return variable.find('=') == std::string::npos ||
           std::any_of(starts.begin(), starts.end(),
                       [&](const char* start) { return variable.starts_with(start); });
  });
  // The caller's own tools stay within reach.
  const std::string own = os::environment_value("PATH").value_or("");
  for (std::string& variable : variables) {
    if (variable.starts_with("PATH=") && !own.empty() && variable.substr(5) != own)
      variable += ":" + own;
  }
  return variables;
}

/// In the child, which the daemon moves into the job. Returns only on failure.
int become_part_of(const EndpointOptions& endpoint, const protocol::JobView& job,
                   const Strings& words) {
  const auto grant = ask_daemon<protocol::Granted>(endpoint, protocol::EnterRequest{job.id});
  auto command = grant ? launch::prepare_command({words}, *grant) : pass_on(grant);
  if (!command) return report(command.error());
  const std::string directory =
      job.pid ? os::real_path(formatted("/proc/{}/cwd", *job.pid)) : job.directory.value_or(".");
  if (::chdir(directory.c_str()) == 0) command->variables.push_back("PWD=" + os::real_path("."));
  if (job.pid) {
    // Last, as they have the job's own choices on top of what any command in it is told.
    for (std::string& variable : variables_of(*job.pid))
      command->variables.push_back(std::move(variable));
  }
  if (!command->cores.empty()) os::set_affinity(0, command->cores);
  const auto [status, message] = launch::become_command(*command);
  say(message);
  return status;
}

/// Stays outside the job, and stops the child once the job's command has ended, so that a forgotten
/// shell does not keep the GPUs.
int await_child(pid_t child, const launch::SignalInbox& signals, const protocol::JobView& job,
                os::Fd command, Duration patience) {
  std::optional<Duration> due;
  int next_signal = SIGHUP;
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    std::array<pollfd, 2> ready{{{signals.fd().get(), POLLIN, 0}, {command.get(), POLLIN, 0}}};
    ::poll(ready.data(), ready.size(),
           due ? static_cast<int>(std::max(*due - os::monotonic_time(), 0ms).count()) : -1);
    if (ready[1].revents != 0) {
      command.reset();
      due = os::monotonic_time() + patience;
    }
    if (due && *due <= os::monotonic_time()) {
      if (next_signal == SIGHUP) say(formatted("the command of job {} has ended", job.id));
      ::kill(child, std::exchange(next_signal, SIGKILL));
      due = os::monotonic_time() + 2s;
    }
    while (const auto signal = signals.next()) {
      // What comes from the terminal has reached the child too.
      if (signal->number != SIGCHLD && (!signal->from_kernel || signal->number == SIGHUP))
        ::kill(child, signal->number);
      if (launch::is_stop_signal(signal->number)) launch::suffer(signal->number);
    }
  }
  return os::shell_status(status);
}

Result<int> enter(const EndpointOptions& endpoint, JobId id, const Strings& words) {
  const auto job = find_started(endpoint, id);
  const auto signals = job ? launch::SignalInbox::open() : pass_on(job);
  if (!signals) return pass_on(signals);
  os::Fd command = job->pid ? os::open_pidfd(*job->pid) : os::Fd();
  const pid_t child = ::fork();
  if (child < 0) return os::cannot("start", "the command");
  if (child == 0) {
    signals->restore();
    ::_exit(become_part_of(
        endpoint, *job,
        words.empty() ? Strings{os::environment_value("SHELL").value_or("bash")} : words));
  }
  // A profiler writes its report once the program that it watched has ended.
  return await_child(child, *signals, *job, std::move(command), words.empty() ? 0s : 5s);
}

}  // namespace

int enter_command(const Strings& arguments) {
  EndpointOptions endpoint;
  Strings operands;
  const Syntax syntax{
      .command = "enter",
      .synopsis = "[OPTIONS] ID [-- COMMAND [ARGUMENT...]]",
      .about =
          "Open your shell, or run a command, inside your running job: with its GPUs, limits,\n"
          "directory and variables. It is hung up when the job's command ends.",
      .examples = "enter 12\nenter 12 -- nvidia-smi\nenter 12 -- py-spy dump --pid 4242",
      .options = endpoint.after({}),
      .operands = &operands,
      .takes_command = true};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto id = parse_one_job_id(operands.empty() ? operands : Strings{operands.front()});
  // Options may follow the id too.
  if (const auto status =
          id ? parse_arguments(syntax, {operands.begin() + 1, operands.end()}) : std::nullopt)
    return *status;
  const auto status = id ? enter(endpoint, *id, operands) : pass_on(id);
  return status ? *status : report(status.error());
}

}  // namespace gl::cli
