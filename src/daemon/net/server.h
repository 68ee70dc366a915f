#pragma once

#include <map>
#include <memory>
#include <set>

#include "daemon/net/connection.h"

namespace gl::daemon {

/// Accepts clients, up to a limit for each user.
class Server {
 public:
  Server(Loop& loop, PerUserThrottle& throttle, os::Fd listener, size_t connections_per_user,
         Connection::LineHandler on_line);

  [[nodiscard]] bool has_clients() const { return !connections_.empty(); }

  /// Serves a connection that the daemon made itself, for a supervisor of this user's.
  std::shared_ptr<Connection> adopt(os::Fd socket, os::Credentials peer);

 private:
  void accept();
  void admit(os::Fd socket);

  Loop& loop_;
  PerUserThrottle& throttle_;
  FdWatch listener_;
  Timer pause_;
  size_t connections_per_user_;
  Connection::LineHandler on_line_;
  std::map<UserId, std::set<std::shared_ptr<Connection>>> connections_;
  std::map<UserId, size_t> buffered_;
};

}  // namespace gl::daemon
