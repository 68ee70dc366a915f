#pragma once

#include <memory>
#include <optional>
#include <string>

#include "launch/child.h"
#include "launch/job_streams.h"
#include "launch/supervisor_link.h"
#include "launch/working_copy.h"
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

  void reconnect();
  void on_refusal(const Error& error);
  void on_event(const protocol::Event& event);
  void note_leftovers(const protocol::Done& done);

  void launch(const protocol::Launch& order);
  Result<> start(const protocol::Launch& order, JobStreams& streams);
  void hand_back_results(bool is_last_process);
  void on_child_change();

  JobId job_;
  std::string socket_path_;
  SupervisorLink link_;

  JobFiles files_;
  SignalInbox signals_;
  std::optional<JobStreams> streams_;  ///< Set once it is launched.
  std::unique_ptr<Child> child_;
  Duration launched_at_{};
  std::optional<uint64_t> oom_kills_at_start_;

  std::optional<WorkingCopy> copy_;
  std::string results_remark_;
  bool is_stopped_ = false;
  bool has_gpus_ = false;
  bool has_noted_leftovers_ = false;
  bool done_ = false;
};

}  // namespace gl::launch
