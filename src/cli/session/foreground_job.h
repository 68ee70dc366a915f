#pragma once

#include <memory>
#include <optional>

#include "cli/session/wait_notice.h"
#include "client/daemon_link.h"
#include "launch/child.h"
#include "launch/supervisor_link.h"

namespace gl::cli {

struct RunPlan {
  Endpoint endpoint;
  protocol::RunRequest request;
  launch::CommandTemplate command;
  std::optional<Duration> wait_timeout;
};

/// `run` as its command's supervisor: it waits for the GPUs, starts the command, passes signals
/// on and reports the end, through any restart of the daemon.
class ForegroundJob {
 public:
  ForegroundJob(RunPlan plan, DaemonLink link, launch::SignalInbox signals);

  /// Returns the exit status for `run`.
  int supervise();
  [[nodiscard]] bool has_started() const { return stage_ != Stage::kWaiting; }

 private:
  enum class Stage { kWaiting, kRunning, kReporting };

  void ask();
  void await_events();
  void on_time(Duration now);

  void on_signal(const launch::Signal& signal);
  void on_signal_while_waiting(const launch::Signal& signal);
  void on_command_exit(const launch::ChildExit& exit);

  void read_daemon();
  void on_disconnect();
  void reconnect();

  void on_error(const Error& error);
  void on_event(const protocol::Queued& queued);
  void on_event(const protocol::Granted& grant);
  void on_event(const protocol::Launch& /*for_background_jobs*/) {}
  void on_event(const protocol::UnstoredStop& /*for_background_jobs*/) {}
  void on_event(const protocol::StopReason& /*for_background_jobs*/) {}
  void on_event(const protocol::SignalTree& order);
  void on_event(const protocol::Warned& warning);
  void on_event(const protocol::StoppingLeftovers& stopping);
  void on_event(const protocol::Done& done);

  /// Leaves without having started the command.
  void withdraw(const std::string& reason, int status);
  void give_up(const Error& error);
  [[nodiscard]] int command_status() const;

  RunPlan plan_;
  launch::SupervisorLink link_;
  launch::SignalInbox signals_;
  std::unique_ptr<launch::Child> child_;
  WaitNotice notice_;

  Stage stage_ = Stage::kWaiting;
  JobId job_ = 0;
  uint64_t mark_ = 0;
  std::string wait_reason_;
  bool interrupted_at_terminal_ = false;
  std::optional<int> status_;  ///< Set when there is nothing more to do.

  // On the monotonic clock.
  Duration began_;
  std::optional<Duration> answer_due_;

  std::optional<Duration> detector_due_;
  std::optional<Duration> wait_due_;
};

}  // namespace gl::cli
