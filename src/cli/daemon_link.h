#pragma once

#include <optional>
#include <string>

#include "cli/endpoint.h"
#include "os/fd.h"
#include "protocol/codec.h"

namespace gl::cli {

/// How long a daemon may take over something that it answers at once.
constexpr Duration kAnswerPatience = std::chrono::seconds(30);

/// A connection to the daemon.
class DaemonLink {
 public:
  static Result<DaemonLink> connect(const Endpoint& endpoint);

  [[nodiscard]] const os::Fd& fd() const { return socket_; }

  /// A failure shows as the end of the connection, at the next `receive`.
  void send(const protocol::ClientMessage& message) const;

  /// Takes in what has arrived, without blocking. False at the end of the connection.
  bool receive();
  std::optional<std::string> next_line();

  template <typename Reply>
  Result<Reply> ask(const protocol::ClientMessage& message) {
    send(message);
    const auto line = await_line();
    if (!line) return pass_on(line);
    return protocol::decode_reply<Reply>(*line);
  }

 private:
  explicit DaemonLink(os::Fd socket) : socket_(std::move(socket)) {}
  Result<std::string> await_line();

  os::Fd socket_;
  std::string input_;
};

/// One request and its reply, on a connection of its own.
template <typename Reply>
Result<Reply> ask_daemon(const EndpointOptions& options, const protocol::ClientMessage& message) {
  const auto endpoint = find_endpoint(options);
  if (!endpoint) return pass_on(endpoint);
  auto link = DaemonLink::connect(*endpoint);
  if (!link) return pass_on(link);
  return link->ask<Reply>(message);
}

}  // namespace gl::cli
