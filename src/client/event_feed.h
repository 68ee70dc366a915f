#pragma once

#include "client/daemon_link.h"

namespace gl::cli {

/// The daemon's events, through any restart of it.
class EventFeed {
 public:
  explicit EventFeed(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  /// Tries the daemon now, and fails if it cannot follow it.
  Result<> open();

  /// Waits until an event comes, `other` has input or `patience` has passed, and returns the lines
  /// that have come. An empty line means that the daemon has gone. A `missed` event follows when
  /// the daemon is back.
  Strings next(Duration patience, int other = -1);

 private:
  Endpoint endpoint_;
  std::optional<DaemonLink> link_;
  Strings unread_;
  bool has_followed_ = false;
};

}  // namespace gl::cli
