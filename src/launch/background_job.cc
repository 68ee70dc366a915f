#include "launch/background_job.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "launch/batch_script.h"
#include "launch/job_environment.h"
#include "launch/memory_notes.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process_tree.h"
#include "os/socket.h"
#include "os/spawn.h"
#include "protocol/view_text.h"

namespace gl::launch {
namespace {

using namespace std::chrono_literals;

Strings job_variables(const protocol::Launch& order, const std::optional<WorkingCopy>& copy) {
  Strings variables = stale_login_variables();
  variables.push_back(formatted("GPU_LEASE_ATTEMPT={}", order.attempt));
  if (order.task.index)
    variables.push_back(formatted("GPU_LEASE_TASK_INDEX={}", *order.task.index));
  if (order.sweep != 0) variables.push_back(formatted("GPU_LEASE_SWEEP_ID={}", order.sweep));
  if (::getenv("PYTHONUNBUFFERED") == nullptr) variables.emplace_back("PYTHONUNBUFFERED=1");
  // torchrun would kill its workers 30 seconds into the grace period.
  if (order.preempt_grace && ::getenv("TORCH_ELASTIC_SHUTDOWN_TIMEOUT") == nullptr) {
    variables.push_back(
        formatted("TORCH_ELASTIC_SHUTDOWN_TIMEOUT={}",
                  std::chrono::ceil<std::chrono::seconds>(*order.preempt_grace).count()));
  }
  variables.insert(variables.end(), order.script.variables.begin(), order.script.variables.end());
  if (copy) {
    for (std::string& one : copy->variables(order.script)) variables.push_back(std::move(one));
  }
  return variables;
}

}  // namespace

BackgroundJob::BackgroundJob(const protocol::SpawnOrder& order, os::Fd daemon, JobFiles files,
                             SignalInbox signals)
    : job_(order.job),
      socket_path_(order.socket),
      link_(std::move(daemon), [path = order.socket] { return os::connect_to(path); }),
      files_(std::move(files)),
      signals_(std::move(signals)) {}

void BackgroundJob::supervise() {
  ::prctl(PR_SET_NAME, protocol::kStartingSupervisorName);
  link_.send(protocol::BeginRequest{job_});
  while (!done_) await_events();
  hand_back_results(true);
  if (streams_) streams_->finish();
}

void BackgroundJob::await_events() {
  std::vector<pollfd> ready{{signals_.fd().get(), POLLIN, 0}, {link_.fd().get(), POLLIN, 0}};
  if (streams_) streams_->add_interests(ready);
  const auto until_reconnect =
      std::max<Duration>(link_.retry_due().value_or(0ms) - os::monotonic_time(), 0ms);
  // Counting is slow enough to matter to a job that ends at once, which has had no time to run out.
  const bool to_count = child_ && !oom_kills_at_start_;
  const int timeout =
      !link_.is_up() ? static_cast<int>(until_reconnect.count()) : (to_count ? 20 : -1);
  ::poll(ready.data(), ready.size(), timeout);
  if (to_count && os::monotonic_time() - launched_at_ >= 20ms)
    oom_kills_at_start_ = count_oom_kills();

  const auto has_event = [](const pollfd& entry) { return entry.revents != 0; };
  if (streams_ && std::any_of(ready.begin() + 2, ready.end(), has_event)) streams_->serve();
  // Other signals are dropped: the daemon signals the job's processes itself.
  while (const auto signal = has_event(ready[0]) ? signals_.next() : std::nullopt) {
    if (signal->number == SIGCHLD && child_) on_child_change();
  }
  if (has_event(ready[1])) {
    link_.receive([this](const Result<protocol::Event>& event) {
      if (event) {
        on_event(*event);
      } else {
        on_refusal(event.error());
      }
      return true;
    });
  }
  if (!done_ && link_.retry_due().value_or(kNever) <= os::monotonic_time()) reconnect();
}

// ---- The daemon

void BackgroundJob::on_refusal(const Error& error) {
  if (error.code != Code::kNotFound && error.code != Code::kDenied) return link_.back_off();
  // The daemon has no use for this supervisor, but a command that still runs does.
  done_ = !streams_ || link_.last_report();
}

void BackgroundJob::reconnect() {
  if (link_.reconnect({.job = job_, .started = streams_.has_value()})) return;
  const auto& report = link_.last_report();
  const bool idle = !streams_ || (report && report->tree_empty);
  // A daemon that has merely stopped leaves its lock file.
  if (idle && !os::exists(socket_path_ + ".lock")) done_ = true;
}

void BackgroundJob::on_event(const protocol::Event& event) {
  if (const auto* order = std::get_if<protocol::Launch>(&event); order != nullptr && !streams_) {
    launch(*order);
  } else if (const auto* warning = std::get_if<protocol::Warned>(&event);
             warning != nullptr && streams_) {
    streams_->note("warning: " + warning->text);
  } else if (const auto* stop = std::get_if<protocol::StopReason>(&event);
             stop != nullptr && streams_) {
    is_stopped_ = true;
    streams_->serve(true);
    streams_->note(formatted("job {} is stopped: {}", job_, stop->reason));
  } else if (const auto* stopping = std::get_if<protocol::StoppingLeftovers>(&event);
             stopping != nullptr && streams_) {
    streams_->note(formatted("stopping {} that the command left behind",
                             protocol::describe_processes(stopping->processes)));
  } else if (const auto* done = std::get_if<protocol::Done>(&event)) {
    done_ = done->leftovers.empty() && (!streams_ || link_.last_report());
    if (!done->leftovers.empty()) note_leftovers(*done);
  }
}

void BackgroundJob::note_leftovers(const protocol::Done& done) {
  // Each new daemon tells of them again.
  if (!streams_ || std::exchange(has_noted_leftovers_, true)) return;
  streams_->note(formatted(
      "job {} {} for {} left running; {}", job_, has_gpus_ ? "keeps its GPUs" : "goes on",
      protocol::describe_processes(done.leftovers),
      done.leftover_time
          ? formatted("what {} is stopped in {}, which --leftovers keep would prevent",
                      has_gpus_ ? "uses no GPU" : "is idle", format_duration(*done.leftover_time))
          : formatted("'gpuq kill {}' stops it", job_)));
  streams_->dismiss_attached();
}

// ---- The command

void BackgroundJob::launch(const protocol::Launch& order) {
  JobStreams& streams = streams_.emplace(std::move(files_), order.log_cap);
  has_gpus_ = !order.grant.gpus.empty();
  launched_at_ = os::monotonic_time();
  const auto started = start(order, streams);
  JobStreams::disconnect();
  if (started) return;
  streams.note(started.error().message);
  link_.report({job_, kExitOwnFailure, started.error().message, true});
}

Result<> BackgroundJob::start(const protocol::Launch& order, JobStreams& streams) {
  ::umask(order.submitter.umask);
  std::string remark;
  if (!order.script.snapshot.folder.empty()) {
    auto copy = WorkingCopy::open(order.script.snapshot.folder);
    if (!copy) return pass_on(copy);
    remark = copy_.emplace(std::move(*copy)).enter(order.has_dependencies);
  }
  const std::string directory =
      copy_ ? copy_->path_in_copy(order.script.directory).string() : order.script.directory;
  if (::chdir(directory.c_str()) != 0) return os::cannot("enter the job's directory", directory);
  if (auto connected = streams.connect(order); !connected) return connected;
  const bool is_batch = order.script.is_batch();
  if (order.attempt > 1 && !is_batch) streams.note(formatted("attempt {} begins", order.attempt));
  if (!remark.empty()) streams.note(remark);

  // Kept for the life of the process, as `environ` points into them.
  static const Strings environment = order.submitter.environment;
  static std::vector<char*> entries = os::exec_array(environment);
  environ = entries.data();
  auto command = prepare_command({order.script.arguments, job_variables(order, copy_),
                                  order.script.shell && !is_batch, order.task},
                                 order.grant);
  if (!command) return pass_on(command);
  command->own_session = true;

  std::optional<BatchScript> batch;
  if (is_batch) {
    auto opened = BatchScript::open(order);
    if (!opened) return pass_on(opened);
    batch = std::move(*opened);
  }
  auto child = Child::start_paused(signals_, {}, "");
  if (!child) return pass_on(child);
  child_ = std::move(*child);
  if (batch) batch->adapt(*command, order, child_->pid());
  // Marked from here, so that it is found even if this process is killed before it executes.
  os::set_mark(child_->pid(), order.grant.mark);
  ::prctl(PR_SET_NAME, protocol::kSupervisorName);
  child_->release(std::move(*command));
  return {};
}

void BackgroundJob::hand_back_results(bool is_last_process) {
  const std::string remark = copy_ ? copy_->hand_back(is_last_process) : "";
  if (remark.empty() || !streams_) return;
  streams_->note(remark);
  results_remark_ = remark;
}

void BackgroundJob::on_child_change() {
  // Writing the log can block. The daemon can read the exit status of a command that is not reaped.
  if (streams_) streams_->serve(true);
  if (copy_ && !child_->exit()) {
    // Dependents may start as soon as the command is reaped, and need its results by then.
    siginfo_t ended{};
    ::waitid(P_PID, child_->pid(), &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0) hand_back_results(os::children_of(::getpid()).size() == 1);
  }
  child_->reap();
  // It may have ended since that look, or its last leftover has now.
  if (child_->exit() && child_->tree_empty()) hand_back_results(true);
  const auto& exit = child_->exit();
  std::optional<protocol::FinishRequest> report = link_.last_report();
  // It reports when the command ends, and again when the last leftover has.
  if (!exit || !streams_ || (report && report->tree_empty == child_->tree_empty())) return;
  streams_->serve(true);
  if (!report) {
    std::string reason = exit->reason;
    if (exit->failed_to_start) {
      streams_->note(reason);
    } else if (exit->status != 0) {
      if (reason.empty()) reason = plain_exit_reason(exit->status);
      append_clause(reason,
                    memory_note(streams_->error_tail(), exit->status,
                                oom_kills_at_start_ && count_oom_kills() > *oom_kills_at_start_));
    }
    append_clause(reason, streams_->loss());
    append_clause(reason, results_remark_);
    if (exit->status != 0 || is_stopped_) streams_->keep_error_tail();
    report = {job_, exit->status, reason};
  }
  report->tree_empty = child_->tree_empty();
  report->at = os::wall_time();
  link_.report(*report);
}

}  // namespace gl::launch
