#pragma once

#include <memory>
#include <optional>
#include <string>

#include "launch/child.h"
#include "launch/job_streams.h"
#include "protocol/helpers.h"
#include "protocol/messages.h"

namespace gl::launch {

/// The supervisor of a background job, already running as its owner. It outlives the daemon, and
/// keeps the exit status until a daemon has stored it.
class BackgroundJob {
 public:
  BackgroundJob(const protocol::SpawnOrder& order, os::Fd daemon, JobFiles files,
                SignalInbox signals);

  void supervise();

 private:
  void await_events();
  void read_daemon();
  void reconnect();
  void send(const protocol::ClientMessage& message);
  void on_event(const protocol::Event& event);

  void launch(const protocol::Launch& order);
  Result<> start(const protocol::Launch& order, JobStreams& streams);
  void on_child_change();

  JobId job_;
  std::string socket_path_;
  os::Fd daemon_;
  std::string input_;
  Duration reconnect_due_{};
  Duration reconnect_delay_{};

  JobFiles files_;
  SignalInbox signals_;
  std::optional<JobStreams> streams_;  ///< Set once it is launched.
  std::unique_ptr<Child> child_;
  Duration launched_at_{};
  std::optional<uint64_t> oom_kills_at_start_;
  std::optional<protocol::FinishRequest> report_;
  std::optional<protocol::UnstoredStop> unstored_stop_;
  bool done_ = false;
};

}  // namespace gl::launch
