#include "cli/session/foreground_job.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "launch/visibility.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process_tree.h"
#include "os/socket.h"
#include "os/tree_signals.h"
#include "protocol/view_text.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

using namespace std::chrono_literals;

/// How long an exit status is kept for a daemon that is away.
constexpr Duration kReportPatience = 10s;

/// A command that ends sooner than this never pays for the detector.
constexpr Duration kDetectorDelay = 3ms;

/// A pipe must see its end when the command closes it, so the supervisor keeps no copy.
void let_go_of_input_and_output() {
  const os::Fd null = os::open_file("/dev/null", O_RDWR);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(null.get(), fd);
}

/// The same for any others that were inherited. Ours are all close-on-exec.
void let_go_of_other_descriptors() {
  for (const std::string& name : os::list_folder("/proc/self/fd")) {
    const int fd = to_integer<int>(name).value_or(0);
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) ::close(fd);
  }
}

bool has_come(std::optional<Duration>& due, Duration now) {
  if (!due || *due > now) return false;
  due.reset();
  return true;
}

}  // namespace

ForegroundJob::ForegroundJob(RunPlan plan, DaemonLink link, launch::SignalInbox signals)
    : plan_(std::move(plan)),
      link_(std::move(link).release(),
            [this] {
              auto fresh = DaemonLink::connect(plan_.endpoint);
              return fresh ? std::move(*fresh).release() : os::Fd();
            }),
      signals_(std::move(signals)),
      began_(os::monotonic_time()) {
  plan_.request.updates = notice_.is_live();
}

int ForegroundJob::supervise() {
  answer_due_ = began_ + kAnswerPatience;
  wait_due_ = plan_.endpoint.deadline;
  wait_reason_ = "the daemon has not answered";
  ask();
  while (!status_) await_events();
  notice_.erase();
  child_.reset();
  // A shell carries on with its script or loop after Ctrl-C, unless its child died of it.
  if (interrupted_at_terminal_ && status_ == kExitSignalBase + SIGINT &&
      ::getsid(0) != ::getpid()) {
    launch::suffer(SIGINT);
  }
  return *status_;
}

void ForegroundJob::ask() {
  child_.reset();
  auto child =
      launch::Child::start_paused(signals_, link_.fd(), protocol::encode_request(plan_.request));
  if (!child) {
    status_ = report(child.error());
    return;
  }
  child_ = std::move(*child);
}

void ForegroundJob::await_events() {
  int timeout = -1;
  for (const auto& due : {answer_due_, link_.retry_due(), detector_due_, wait_due_}) {
    if (!due) continue;
    const auto left = std::clamp<Duration>(*due - os::monotonic_time(), 0ms, 1h).count();
    if (timeout < 0 || left < timeout) timeout = static_cast<int>(left);
  }
  std::array<pollfd, 2> ready{{{signals_.fd().get(), POLLIN, 0}, {link_.fd().get(), POLLIN, 0}}};
  ::poll(ready.data(), ready.size(), timeout);

  if (ready[0].revents != 0) {
    while (const auto signal = status_ ? std::nullopt : signals_.next()) on_signal(*signal);
  }
  // An answer that is already here counts, however late this process gets to read it.
  if (!status_ && link_.is_up() && ready[1].revents != 0) {
    read_daemon();
  } else if (!status_) {
    on_time(os::monotonic_time());
  }
}

void ForegroundJob::on_time(Duration now) {
  if (has_come(detector_due_, now)) {
    let_go_of_other_descriptors();
    child_->start_detector();
    // Encode a report once now. Its page faults would otherwise delay the next job's start.
    protocol::encode_request(protocol::FinishRequest{job_});
  }
  if (has_come(wait_due_, now)) {
    const Spec& spec = plan_.request.job.spec;
    give_up({Code::kWaitTimeout,
             formatted("no {} after waiting {}: {}; {}",
                       spec.gpus.count > 0 && spec.host.empty() ? "GPUs" : "start",
                       format_duration(plan_.wait_timeout.value_or(0s)), wait_reason_,
                       spec.key.empty() ? "try again, or wait longer"
                                        : "run it again with the same --key to keep its place")});
  } else if (link_.retry_due().value_or(kNever) <= now) {
    reconnect();
  } else if (has_come(answer_due_, now)) {
    on_error({Code::kNoDaemon,
              formatted("the daemon at {} does not answer; see its log", plan_.endpoint.socket)});
  }
}

// ---- Signals

void ForegroundJob::on_signal(const launch::Signal& signal) {
  if (signal.number == SIGINT && signal.from_kernel) interrupted_at_terminal_ = true;
  if (signal.number == SIGCHLD) {
    child_->reap();
    if (const auto& exit = child_->exit(); exit && stage_ != Stage::kReporting) {
      on_command_exit(*exit);
    }
  } else if (stage_ == Stage::kWaiting) {
    on_signal_while_waiting(signal);
  } else if (stage_ == Stage::kRunning) {
    child_->relay(signal);
  } else if (launch::would_terminate(signal.number) && signal.sender != ::getpid()) {
    // The daemon has the report, or will find the command gone.
    status_ = command_status();
  }
}

void ForegroundJob::on_signal_while_waiting(const launch::Signal& signal) {
  if (launch::would_terminate(signal.number) && signal.sender != ::getpid()) {
    withdraw("it was interrupted while it waited", kExitSignalBase + signal.number);
  } else if (launch::is_stop_signal(signal.number)) {
    notice_.erase();
    launch::suffer(signal.number);
  } else if (signal.number == SIGCONT) {
    child_->relay(signal);
    if (job_ != 0) link_.send(protocol::ResumeRequest{job_, notice_.is_live()});
  } else if (signal.number == SIGWINCH) {
    notice_.redraw();
  }
}

void ForegroundJob::on_command_exit(const launch::ChildExit& exit) {
  if (stage_ == Stage::kWaiting) return withdraw("it was killed while it waited", exit.status);
  stage_ = Stage::kReporting;
  detector_due_.reset();
  if (exit.signal != SIGINT) interrupted_at_terminal_ = false;
  if (exit.failed_to_start) say(exit.reason);
  answer_due_ = os::monotonic_time() + kReportPatience;
  link_.report({job_, exit.status, exit.reason, child_->tree_empty()});
  if (!link_.is_up()) reconnect();
}

// ---- The daemon

void ForegroundJob::read_daemon() {
  const bool open = link_.receive([this](const Result<protocol::Event>& event) {
    if (event) {
      std::visit([this](const auto& one) { on_event(one); }, *event);
    } else {
      on_error(event.error());
    }
    return !status_;
  });
  if (!open) on_disconnect();
}

void ForegroundJob::on_disconnect() {
  if (stage_ == Stage::kReporting && !answer_due_)
    answer_due_ = os::monotonic_time() + kReportPatience;
  if (stage_ == Stage::kWaiting && job_ != 0) {
    wait_reason_ = "the daemon is not running";
    notice_.show(formatted("job {} keeps its place while the daemon is away", job_));
  }
}

void ForegroundJob::reconnect() {
  if (!link_.reconnect({job_, notice_.is_live(), stage_ != Stage::kWaiting}))
    return on_disconnect();
  if (job_ == 0) ask();
}

void ForegroundJob::on_error(const Error& error) {
  if (error.code == Code::kLimit && job_ != 0) {
    link_.back_off();
    on_disconnect();
  } else if (stage_ == Stage::kReporting) {
    say(formatted("job {} ended, but that could not be recorded: {}", job_, error.message));
    status_ = command_status();
  } else if (stage_ == Stage::kRunning) {
    say(formatted("job {} runs on without a lease: {}", job_, error.message));
    link_.close();
  } else if (error.code == Code::kDriver && plan_.request.wait) {
    // The daemon has not seen its GPUs yet, so it cannot take the request.
    on_event(protocol::Queued{.reason = error.message});
    link_.back_off();
    on_disconnect();
  } else {
    notice_.erase();
    status_ = report(error);
  }
}

void ForegroundJob::on_event(const protocol::Queued& queued) {
  if (stage_ != Stage::kWaiting) return;
  if (plan_.request.wait) {
    answer_due_.reset();
  } else if (const auto start = queued.expected.start) {
    // The job has its GPUs, but waits until then for preemptible jobs or a staggered start.
    answer_due_ = os::monotonic_time() + std::max(*start - os::wall_time(), 0ms) + kAnswerPatience;
  }
  if (job_ == 0) {
    if (auto seen = launch::check_any_reachable(queued.files); !seen) return give_up(seen.error());
    if (plan_.wait_timeout)
      wait_due_ = std::min(wait_due_.value_or(kNever), began_ + *plan_.wait_timeout);
  }
  job_ = queued.job;
  wait_reason_ = queued.reason;
  if (job_ == 0) return notice_.show("waiting: " + queued.reason);
  const std::string place =
      formatted("job {} is waiting, {} in line{}", job_,
                queued.place > 0 ? formatted("#{}", queued.place) : "far back",
                queued.simulated ? " (simulated GPUs)" : "");
  if (!queued.expected.start) return notice_.show(formatted("{}: {}", place, queued.reason));
  if (!notice_.is_live())
    return notice_.show(
        formatted("{}: {}; it {}", place, queued.reason, start_phrase(queued.expected)));
  // A terminal cuts the line's end, and the cause can be long.
  notice_.show(formatted("{}, {}: {}", place,
                         protocol::start_cell(queued.expected, os::wall_time()), queued.reason));
}

void ForegroundJob::on_event(const protocol::Warned& warning) {
  say(formatted("warning for job {}: {}", job_, warning.text));
}

void ForegroundJob::on_event(const protocol::Granted& grant) {
  if (stage_ != Stage::kWaiting) return;
  job_ = grant.job;
  mark_ = grant.mark;
  notice_.erase();
  auto command = launch::prepare_command(plan_.command, grant);
  if (!command) return give_up(command.error());
  if (!grant.fenced && launch::assigns_cuda_mask(plan_.command)) {
    say(formatted("warning: {}", launch::kMaskWarning));
  }
  child_->release(std::move(*command));
  stage_ = Stage::kRunning;
  plan_.endpoint.deadline.reset();
  answer_due_.reset();
  wait_due_.reset();
  detector_due_ = os::monotonic_time() + kDetectorDelay;
  let_go_of_input_and_output();
}

void ForegroundJob::on_event(const protocol::SignalTree& order) {
  const auto self = os::inspect_process(::getpid());
  const auto command = child_->exit() ? std::nullopt : os::inspect_process(child_->pid());
  os::TreeRoots roots{.mark = mark_, .owner = ::getuid()};
  if (self && command) roots = {mark_, ::getuid(), command->id, self->id};
  auto processes = os::find_tree(roots);
  os::drop_helpers(processes, order.helpers, roots.command);
  if (order.signal == SIGTERM) {
    os::terminate_next(processes, roots.command, order.launchers);
  } else {
    os::signal_each(processes, order.signal);
  }
}

void ForegroundJob::on_event(const protocol::StoppingLeftovers& stopping) {
  answer_due_.reset();
  say(formatted("stopping {} that job {} left behind",
                protocol::describe_processes(stopping.processes), job_));
}

void ForegroundJob::on_event(const protocol::Done& done) {
  if (stage_ == Stage::kRunning) return;  // The command's own end is about to be seen.
  notice_.erase();
  if (done.outcome == JobState::kTimedOut) {
    say(formatted("job {} was stopped: {}; allow more with --time", job_, done.reason));
    status_ = kExitTimeLimit;
  } else if (stage_ == Stage::kWaiting) {
    say(formatted("job {} did not start: {}", job_, done.reason));
    status_ =
        exit_status_for(done.outcome == JobState::kCancelled ? Code::kCancelled : Code::kInternal);
  } else {
    if (done.outcome == JobState::kCancelled) {
      say(formatted("job {} was stopped: {}", job_, done.reason));
    } else if (!done.leftovers.empty()) {
      say(formatted("job {0} {4} for {1} left running; '{2} kill {0}{3}' stops it", job_,
                    protocol::describe_processes(done.leftovers), program_name(),
                    plan_.endpoint.flags,
                    plan_.request.job.spec.gpus.count > 0 ? "keeps its GPUs" : "goes on"));
    }
    status_ = command_status();
  }
}

void ForegroundJob::withdraw(const std::string& reason, int status) {
  child_.reset();
  status_ = status;
  if (!link_.is_up()) return;
  link_.send(protocol::WithdrawRequest{reason});
  // Once it is acknowledged, the caller's next command finds the job gone.
  const Duration patience = status == exit_status_for(Code::kWaitTimeout) ? 250ms : 1s;
  bool answered = false;
  while (!answered && link_.is_up() && os::wait_readable(link_.fd(), patience)) {
    link_.receive([&answered](const Result<protocol::Event>& event) {
      answered = !event || std::holds_alternative<protocol::Done>(*event);
      return !answered;
    });
  }
}

void ForegroundJob::give_up(const Error& error) {
  notice_.erase();
  withdraw(error.message, report(error));
}

int ForegroundJob::command_status() const {
  const auto& exit = child_->exit();
  return exit ? exit->status : kExitOwnFailure;
}

}  // namespace gl::cli
