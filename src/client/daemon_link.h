#pragma once

#include <optional>
#include <string>

#include "client/endpoint.h"
#include "os/fd.h"
#include "protocol/codec.h"

namespace gl::cli {

/// How long a daemon may take over something that it answers at once.
constexpr Duration kAnswerPatience = std::chrono::seconds(45);

/// However short a command's own timeout, the daemon has this long to answer at all.
constexpr Duration kShortestPatience = std::chrono::seconds(1);

/// A connection to the daemon.
class DaemonLink {
 public:
  static Result<DaemonLink> connect(const Endpoint& endpoint);
  static Result<DaemonLink> connect(const EndpointOptions& options);

  [[nodiscard]] const os::Fd& fd() const { return socket_; }

  /// Gives up the socket. Every answer must have been read.
  os::Fd release() && { return std::move(socket_); }

  /// A failure shows as the end of the connection, at the next `receive`.
  void send(const protocol::ClientMessage& message) const;

  /// Takes in what has arrived, without blocking. False at the end of the connection.
  bool receive();
  std::optional<std::string> next_line();

  /// The reply as it came.
  Result<std::string> ask_line(const protocol::ClientMessage& message);

  template <typename Reply>
  Result<Reply> ask(const protocol::ClientMessage& message) {
    const auto line = ask_line(message);
    if (!line) return pass_on(line);
    return protocol::decode_reply<Reply>(*line);
  }

 private:
  explicit DaemonLink(os::Fd socket, std::optional<Duration> deadline = std::nullopt)
      : socket_(std::move(socket)), deadline_(deadline) {}

  os::Fd socket_;
  std::optional<Duration> deadline_;
  std::string input_;
  size_t searched_ = 0;  ///< How much of the input is known to hold no end of line.
};

/// One request and its reply, on a connection of its own.
template <typename Reply>
Result<Reply> ask_daemon(const auto& endpoint, const protocol::ClientMessage& message) {
  auto link = DaemonLink::connect(endpoint);
  if (!link) return pass_on(link);
  return link->template ask<Reply>(message);
}

}  // namespace gl::cli
