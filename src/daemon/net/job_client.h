#pragma once

#include <memory>

#include "daemon/net/connection.h"
#include "protocol/messages.h"

namespace gl::daemon {

/// Whoever is told what becomes of one job: its supervisor, or the holder of a lease.
class JobClient {
 public:
  virtual ~JobClient() = default;

  virtual void tell(const protocol::Event& event) = 0;
  virtual void refuse(const Error& error) = 0;
  [[nodiscard]] virtual bool is_open() const = 0;
  /// Whether it has yet to take what it was last told.
  [[nodiscard]] virtual bool is_behind() const = 0;
  /// Whether it wants to hear each change to why it waits, and not only the first reason.
  [[nodiscard]] virtual bool wants_updates() const = 0;
  /// Handles a request of its that has arrived, but that the loop has not yet come to.
  virtual void catch_up() = 0;
  /// Null if it has gone, or never had one.
  [[nodiscard]] virtual std::shared_ptr<Connection> connection() const = 0;
};

/// A supervisor, which is sent each event as it is.
class SupervisorClient : public JobClient {
 public:
  explicit SupervisorClient(Connection& connection, bool wants_updates = false)
      : connection_(connection.weak_from_this()), wants_updates_(wants_updates) {}

  void tell(const protocol::Event& event) override;
  void refuse(const Error& error) override;
  [[nodiscard]] bool is_open() const override;
  [[nodiscard]] bool is_behind() const override;
  [[nodiscard]] bool wants_updates() const override { return wants_updates_; }
  void catch_up() override;
  [[nodiscard]] std::shared_ptr<Connection> connection() const override {
    return connection_.lock();
  }

 private:
  std::weak_ptr<Connection> connection_;
  bool wants_updates_;
};

/// A client that is no supervisor. Its request gets one reply: the grant, or an error.
class ReplyClient final : public SupervisorClient {
 public:
  using Encode = std::string (*)(const protocol::Granted&);
  /// What is done to the connection when the lease has ended.
  enum AtEnd { kClose, kLeaveOpen };

  ReplyClient(Connection& connection, Encode encode, AtEnd at_end)
      : SupervisorClient(connection), encode_(encode), at_end_(at_end) {}

  void tell(const protocol::Event& event) override;
  /// Null, so that it cannot speak as the job's supervisor.
  [[nodiscard]] std::shared_ptr<Connection> connection() const override { return nullptr; }

 private:
  Encode encode_;
  AtEnd at_end_;
  bool has_grant_ = false;
};

}  // namespace gl::daemon
