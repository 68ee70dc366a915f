#include "client/daemon_link.h"

#include <algorithm>

#include "client/personal_daemon.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/socket.h"
#include "os/spawn.h"

namespace gl::cli {
namespace {

Failure explain_connect_failure(const std::string& path, int error) {
  const std::string start = path == protocol::kMachineSocket
                                ? "ask an admin to start 'gpu-lease daemon'"
                                : formatted("start one with 'gpu-lease daemon {}'", path);
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return fail(Code::kNoDaemon,
                  "no daemon is running: {} does not exist, or a sandbox hides it; {}", path,
                  start);
    case ECONNREFUSED:
      return fail(Code::kStaleSocket,
                  "the socket {} is stale: the daemon that made it has stopped; {}", path, start);
    case EACCES:
    case EPERM:
    case EAFNOSUPPORT:
      return fail(Code::kSocketRefused,
                  "access to the socket {} was refused ({}); in a sandbox, allow that Unix socket "
                  "or run outside, and otherwise check its folder's permissions",
                  path, os::error_text(error));
    default:
      return fail(Code::kNoDaemon, "cannot reach the daemon at {}: {}; see its log", path,
                  os::error_text(error));
  }
}

Duration patience_until(std::optional<Duration> deadline, Duration most) {
  return deadline ? std::clamp(*deadline - os::monotonic_time(), Duration(1), most) : most;
}

Failure out_of_time() {
  return fail(Code::kWaitTimeout,
              "the daemon has not answered in the time allowed; see its log, and try again");
}

}  // namespace
Result<DaemonLink> DaemonLink::connect(const Endpoint& endpoint) {
  if (!endpoint.back_end.empty()) {
    auto pair = os::socket_pair();
    const auto pid = pair ? os::spawn({endpoint.back_end}, os::own_environment(),
                                      {pair->theirs.get(), -1, STDERR_FILENO})
                          : pass_on(pair);
    if (!pid) return pass_on(pid);
    return DaemonLink(std::move(pair->ours));
  }
  if (os::Fd socket =
          os::connect_to(endpoint.socket, patience_until(endpoint.deadline, os::kSocketPatience)))
    return DaemonLink(std::move(socket), endpoint.deadline);
  const int error = errno;
  if (error == EAGAIN && endpoint.deadline) return out_of_time();
  const bool absent = error == ENOENT || error == ENOTDIR || error == ECONNREFUSED;
  if (!endpoint.personal || !absent) return explain_connect_failure(endpoint.socket, error);
  auto socket = start_personal_daemon(endpoint);
  if (!socket) return pass_on(socket);
  return DaemonLink(std::move(*socket), endpoint.deadline);
}

Result<DaemonLink> DaemonLink::connect(const EndpointOptions& options) {
  const auto endpoint = find_endpoint(options);
  if (!endpoint) return pass_on(endpoint);
  return connect(*endpoint);
}

void DaemonLink::send(const protocol::ClientMessage& message) const {
  os::send_all(socket_.get(), protocol::encode_request(message));
}

bool DaemonLink::receive() {
  const ssize_t got = os::receive_some(socket_, input_);
  return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
}

std::optional<std::string> DaemonLink::next_line() {
  if (input_.find('\n', std::exchange(searched_, input_.size())) == std::string::npos)
    return std::nullopt;
  searched_ = 0;
  return os::take_line(input_);
}

Result<std::string> DaemonLink::ask_line(const protocol::ClientMessage& message) {
  send(message);
  for (;;) {
    if (auto line = next_line()) return std::move(*line);
    if (const Duration patience = patience_until(deadline_, kAnswerPatience);
        !os::wait_readable(socket_, patience)) {
      if (patience < kAnswerPatience) return out_of_time();
      return fail(Code::kNoDaemon, "the daemon has not answered for {}; see its log",
                  format_duration(kAnswerPatience));
    }
    if (!receive()) {
      return fail(Code::kNoDaemon, "the daemon stopped before it answered; try again");
    }
  }
}

}  // namespace gl::cli
