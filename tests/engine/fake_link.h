#pragma once

#include <deque>

#include "daemon/net/job_client.h"
#include "timeline.h"

namespace gl::simulation {

/// A supervisor's connection. Messages are late but in order, and one that was sent arrives before
/// the hang-up that follows it.
class FakeLink final : public daemon::JobClient, public std::enable_shared_from_this<FakeLink> {
 public:
  /// Gets nothing when the daemon has hung up.
  using Receiver = std::function<void(const std::optional<Result<protocol::Event>>&)>;

  FakeLink(Timeline& timeline, Receiver receiver, Callback on_hang_up)
      : timeline_(timeline), receiver_(std::move(receiver)), on_hang_up_(std::move(on_hang_up)) {}

  // ---- The supervisor's end

  /// `handle` is what the daemon does when the request arrives.
  void send(Callback handle) {
    if (!is_open_) return;
    requests_.push_back(std::move(handle));
    timeline_.for_daemon(timeline_.latency(), [self = shared_from_this()] { self->read_one(); });
  }
  void hang_up() {
    receiver_ = [](const auto& /*unheard*/) {};
    send([this] { close(); });
  }

  // ---- The daemon's end

  void tell(const protocol::Event& event) override { reply(event); }
  void refuse(const Error& error) override { reply(Failure(error)); }
  [[nodiscard]] bool is_open() const override { return is_open_; }
  [[nodiscard]] bool is_behind() const override { return false; }
  [[nodiscard]] bool wants_updates() const override { return false; }
  void catch_up() override {
    for (const auto self = shared_from_this(); !requests_.empty();) read_one();
  }
  [[nodiscard]] std::shared_ptr<daemon::Connection> connection() const override { return nullptr; }

  void close() {
    if (is_open_ && on_hang_up_) timeline_.post(on_hang_up_);
    cut();
  }
  /// As the daemon's death does.
  void cut() {
    requests_.clear();
    if (std::exchange(is_open_, false)) deliver(std::nullopt);
  }

 private:
  void read_one() {
    if (requests_.empty()) return;
    const Callback handle = std::move(requests_.front());
    requests_.pop_front();
    handle();
  }
  void reply(Result<protocol::Event> event) {
    if (is_open_ && timeline_.daemon_acts()) deliver(std::move(event));
  }
  void deliver(std::optional<Result<protocol::Event>> message) {
    replies_.push_back(std::move(message));
    timeline_.later(timeline_.latency(), [self = shared_from_this()] {
      const auto next = std::move(self->replies_.front());
      self->replies_.pop_front();
      Receiver(self->receiver_)(next);
    });
  }

  Timeline& timeline_;
  Receiver receiver_;
  Callback on_hang_up_;
  bool is_open_ = true;
  std::deque<Callback> requests_;
  std::deque<std::optional<Result<protocol::Event>>> replies_;
};

}  // namespace gl::simulation
