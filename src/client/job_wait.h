#pragma once

#include <optional>

#include "client/daemon_link.h"

namespace gl::cli {

/// Waits for a job to start or end, through any restart of the daemon.
class JobWait {
 public:
  JobWait(EndpointOptions endpoint, protocol::WaitRequest request)
      : endpoint_(std::move(endpoint)), request_(request) {}

  /// The job once it has got that far. Nothing if the deadline, on the monotonic clock, comes
  /// first, or if `other` has input; it may then be called again.
  Result<std::optional<protocol::JobView>> await(std::optional<Duration> deadline = std::nullopt,
                                                 int other = -1);

 private:
  EndpointOptions endpoint_;
  protocol::WaitRequest request_;
  std::optional<DaemonLink> link_;
  bool has_connected_ = false;
};

/// "12 failed: the command exited with status 1", to follow "job".
std::string end_of(const protocol::JobView& job);

/// The exit status that tells how a job ended.
int exit_status_of(const protocol::JobView& job);

}  // namespace gl::cli
