#pragma once

#include <functional>
#include <optional>
#include <string>

#include "os/fd.h"
#include "protocol/messages.h"

namespace gl::launch {

/// A supervisor's connection to the daemon. The daemon may restart at any time, so a lost
/// connection is made again, and the new daemon is told where the job stands.
class SupervisorLink {
 public:
  /// Gives a new connection, or an empty descriptor if the daemon is away.
  using Connect = std::function<os::Fd()>;
  /// Gets an event, or the error with which the daemon refused. Returns whether to read on.
  using Handler = std::function<bool(const Result<protocol::Event>&)>;

  SupervisorLink(os::Fd socket, Connect connect)
      : socket_(std::move(socket)), connect_(std::move(connect)) {}

  /// Empty while the daemon is away.
  [[nodiscard]] const os::Fd& fd() const { return socket_; }
  [[nodiscard]] bool is_up() const { return static_cast<bool>(socket_); }
  /// When to call `reconnect`, on the monotonic clock.
  [[nodiscard]] std::optional<Duration> retry_due() const { return retry_due_; }

  void send(const protocol::ClientMessage& message) const;
  /// Sends how the command ended, now and to each later daemon.
  void report(const protocol::FinishRequest& report);
  [[nodiscard]] const std::optional<protocol::FinishRequest>& last_report() const {
    return report_;
  }

  /// Handles what has arrived, without blocking. Returns false if the daemon has just hung up.
  bool receive(const Handler& handle);

  /// Hangs up on a daemon that cannot serve the job yet, and tries again after a pause.
  void back_off();
  /// Hangs up, and tries again only if `reconnect` is called.
  void close();

  /// Connects, and sends the report if there is one, or else `resume` if the job has an id yet.
  /// Returns false if the daemon is still away.
  bool reconnect(const protocol::ResumeRequest& resume);

 private:
  void retry_later();

  os::Fd socket_;
  Connect connect_;
  std::string input_;
  std::optional<Duration> retry_due_;
  Duration retry_delay_{};
  std::optional<protocol::FinishRequest> report_;
  std::optional<protocol::UnstoredStop> unstored_stop_;
};

}  // namespace gl::launch
