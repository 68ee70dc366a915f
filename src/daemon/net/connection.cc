#include "daemon/net/connection.h"

#include <cerrno>

#include "protocol/codec.h"

namespace gl::daemon {
namespace {

/// How long a client may leave an answer untaken.
constexpr Duration kStallLimit = std::chrono::seconds(60);

/// Past the budget, a user's connections may each hold only a small message.
constexpr size_t kBudgetPerUser = size_t{128} << 20U;
constexpr size_t kSmallMessage = size_t{64} * 1024;

}  // namespace

Connection::Connection(Loop& loop, PerUserThrottle& throttle, os::Fd socket, os::Credentials peer,
                       LineHandler on_line, size_t& buffered)
    : loop_(loop),
      throttle_(throttle),
      watch_(loop, std::move(socket)),
      stall_(loop),
      peer_(peer),
      on_line_(std::move(on_line)),
      buffered_(buffered) {}

void Connection::reply(std::string line) {
  send(std::move(line));
  resume();
}

void Connection::resume() {
  if (std::exchange(deferred_, false) && !serving_) serve_soon();
}

void Connection::refuse(const Error& error) { reply(protocol::encode_error(error)); }

std::shared_ptr<Connection> Connection::defer() {
  deferred_ = true;
  return shared_from_this();
}

void Connection::send(std::string line) {
  if (!is_open()) return;
  if (output_.empty()) {
    output_ = std::move(line);
  } else {
    output_ += line;
  }
  flush();
}

void Connection::flush() {
  const ssize_t sent = os::send_some(watch_.fd(), std::string_view(output_).substr(sent_));
  if (sent > 0) sent_ += sent;
  // If the client has gone, what it sent before may still matter, so only the output is dropped.
  if (sent_ == output_.size() || (sent < 0 && errno != EAGAIN)) {
    std::string().swap(output_);
    sent_ = 0;
  }
  if (!within_budget()) return close();
  if (output_.empty()) return stall_.cancel();
  if (sent > 0 || !stall_.is_set()) stall_.after(kStallLimit, [this] { close(); });
  watch_.once(FdWatch::kWritable, [this] {
    flush();
    serve();
  });
}

bool Connection::within_budget() {
  if (input_.empty()) input_.shrink_to_fit();
  buffered_ -= counted_;
  counted_ = input_.size() + output_.size();
  buffered_ += counted_;
  return counted_ <= kSmallMessage || buffered_ <= kBudgetPerUser;
}

void Connection::catch_up() {
  // A supervisor has at most a resume and its report outstanding.
  for (int round = 0; round < 2 && !serving_; ++round) serve_now();
}

void Connection::read() {
  int writer = 0;
  const bool fresh = input_.empty();
  const ssize_t got = os::receive_some(watch_.fd(), input_, &writer);
  // A line that two processes wrote has no known writer.
  if (got > 0) writer_ = fresh || writer == writer_ ? writer : 0;
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
    input_ended_ = true;
    if (!trim(input_).empty()) input_ += '\n';
  }
}

void Connection::serve() {
  if (std::exchange(awaits_turn_, true)) return;
  throttle_.pass(peer_.uid, [self = shared_from_this()] {
    self->awaits_turn_ = false;
    self->serve_now();
  });
}

// One request at a time, so that a busy connection cannot crowd out its user's others.
void Connection::serve_now() {
  if (!is_open()) return;
  const auto self = shared_from_this();
  if (!deferred_ && output_.empty()) {
    if (!input_ended_ && !has_line()) read();
    if (std::min(input_.find('\n'), input_.size()) > protocol::kLongestRequest) {
      refuse({Code::kUsage, formatted("the request is longer than {} bytes; send a shorter one",
                                      protocol::kLongestRequest)});
      return close();
    }
    const auto line = os::take_line(input_);
    if (!within_budget()) return close();
    if (line && !trim(*line).empty()) {
      serving_ = true;
      on_line_(*this, *line, writer_);
      serving_ = false;
    }
  }
  if (is_open()) await_next();
}

void Connection::serve_soon() {
  loop_.post([self = shared_from_this()] { self->serve(); });
}

void Connection::await_next() {
  if (!output_.empty()) return;  // `flush` waits for room, which a hang-up also gives.
  if (!deferred_ && has_line()) return serve_soon();
  if (!deferred_ && !input_ended_) return watch_.once(FdWatch::kReadable, [this] { serve(); });
  if ((!deferred_ && !keep_open_) || (input_ended_ && os::has_hung_up(watch_.fd()))) return close();
  watch_.once(FdWatch::kHungUp, [this] {
    if (deferred_ && os::has_hung_up(watch_.fd())) return close();
    serve();
  });
}

void Connection::close() {
  if (!is_open()) return;
  watch_.reset();
  stall_.cancel();
  buffered_ -= std::exchange(counted_, 0);
  loop_.post([self = shared_from_this(), callbacks = std::move(closed_callbacks_)] {
    for (const Callback& callback : callbacks) callback();
  });
}

}  // namespace gl::daemon
