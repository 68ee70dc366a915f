#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "daemon/net/per_user_throttle.h"
#include "daemon/runtime/loop.h"
#include "os/socket.h"

namespace gl::daemon {

/// One client. Its next request is not read until the last is answered and the answer has been
/// taken, so a client that never reads holds one answer and delays nobody else.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// `writer` is the pid that the kernel names as the line's sender.
  using LineHandler = std::function<void(Connection&, const std::string& line, int writer)>;

  /// `buffered` counts the bytes that all of this user's connections hold.
  Connection(Loop& loop, PerUserThrottle& throttle, os::Fd socket, os::Credentials peer,
             LineHandler on_line, size_t& buffered);

  /// Begins to serve requests.
  void start() { serve(); }
  void start_later() { await_next(); }

  [[nodiscard]] const os::Credentials& peer() const { return peer_; }
  [[nodiscard]] const os::Fd& fd() const { return watch_.fd(); }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(watch_); }
  [[nodiscard]] bool has_unsent() const { return !output_.empty(); }

  /// Answers the current request, now or after `defer`.
  void reply(std::string line);
  void refuse(const Error& error);

  /// The current request will be answered later.
  std::shared_ptr<Connection> defer();

  /// Goes on to the next request, with no reply to this one.
  void resume();

  /// A line that answers no request.
  void send(std::string line);

  /// Handles a request that has arrived but that the loop has not yet come to.
  void catch_up();

  /// Called, from the loop, once the connection has ended.
  void when_closed(Callback callback) { closed_callbacks_.push_back(std::move(callback)); }

  /// Keeps it open when the client has closed only its sending side.
  void keep_open() { keep_open_ = true; }
  void close();

 private:
  void serve();
  void serve_now();
  void serve_soon();
  void await_next();
  void read();
  void flush();
  bool within_budget();
  [[nodiscard]] bool has_line() const { return input_.find('\n') != std::string::npos; }

  Loop& loop_;
  PerUserThrottle& throttle_;
  FdWatch watch_;
  Timer stall_;
  os::Credentials peer_;
  LineHandler on_line_;
  std::vector<Callback> closed_callbacks_;

  size_t& buffered_;
  size_t counted_ = 0;
  size_t sent_ = 0;  ///< How much of the output has gone.
  std::string input_;
  int writer_ = 0;
  std::string output_;
  bool input_ended_ = false;
  bool deferred_ = false;
  bool serving_ = false;
  bool awaits_turn_ = false;
  bool keep_open_ = false;
};

}  // namespace gl::daemon
