#include "daemon/net/server.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "daemon/runtime/log.h"
#include "os/files.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

/// Descriptors that clients cannot take, so that the daemon can always follow and stop jobs.
constexpr size_t kReservedDescriptors = 128;

size_t descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace

Server::Server(Loop& loop, PerUserThrottle& throttle, os::Fd listener, size_t connections_per_user,
               Connection::LineHandler on_line)
    : loop_(loop),
      throttle_(throttle),
      listener_(loop, std::move(listener)),
      pause_(loop),
      // A job needs up to three descriptors, and no user may take them all.
      connections_per_user_(std::min(connections_per_user, descriptor_limit() / 4)),
      on_line_(std::move(on_line)) {
  listener_.once(FdWatch::kReadable, [this] { accept(); });
}

void Server::accept() {
  // Several at a turn, or a newcomer could wait long behind one user's backlog.
  constexpr int kMostAtOnce = 256;
  for (int accepted = 0; accepted < kMostAtOnce; ++accepted) {
    os::Fd socket(::accept4(listener_.fd().get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
      log("cannot accept a client: {}", os::error_text());
      return pause_.after(std::chrono::seconds(1), [this] { accept(); });
    }
    if (socket) admit(std::move(socket));
    // A poll is cheaper than an accept that finds nobody.
    if (!os::wait_readable(listener_.fd(), Duration())) break;
  }
  listener_.once(FdWatch::kReadable, [this] { accept(); });
}

void Server::admit(os::Fd socket) {
  const auto peer = os::peer_of(socket);
  if (!peer) return;
  const auto own = connections_.find(peer->uid);
  const size_t open = own == connections_.end() ? 0 : own->second.size();
  // Descriptors are handed out lowest first, so the number tells how many are in use.
  const bool full = socket.get() + kReservedDescriptors > descriptor_limit();
  if (open >= connections_per_user_ || full) {
    const std::string message =
        full ? "the daemon has no descriptors to spare; try again later"
             : formatted(
                   "you have {} connections to the daemon, the most allowed; try again when "
                   "some of your jobs have ended",
                   open);
    os::send_some(socket, protocol::encode_error({Code::kLimit, message}));
    return;
  }

  adopt(std::move(socket), *peer)->start();
}

std::shared_ptr<Connection> Server::adopt(os::Fd socket, os::Credentials peer) {
  auto connection = std::make_shared<Connection>(loop_, throttle_, std::move(socket), peer,
                                                 on_line_, buffered_[peer.uid]);
  connections_[peer.uid].insert(connection);
  connection->when_closed([this, uid = peer.uid, closed = std::weak_ptr(connection)] {
    connections_[uid].erase(closed.lock());
    if (connections_[uid].empty()) connections_.erase(uid);
  });
  return connection;
}

}  // namespace gl::daemon
