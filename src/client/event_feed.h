#pragma once

#include "client/daemon_link.h"

namespace gl::cli {

/// The daemon's events, through any restart of it.
class EventFeed {
 public:
  explicit EventFeed(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  /// Tries the daemon now, and fails if it cannot follow it.
  Result<> open();

  /// The lines that have come by the time that any has, `other` has input, or patience is up. An
  /// empty one stands for the loss of the daemon, and its return brings a `missed` event.
  Strings next(Duration patience, int other = -1);

 private:
  Endpoint endpoint_;
  std::optional<DaemonLink> link_;
  Strings unread_;
  bool has_followed_ = false;
};

}  // namespace gl::cli
