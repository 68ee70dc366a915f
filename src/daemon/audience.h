#pragma once

#include "daemon/user_names.h"
#include "daemon/waits.h"

namespace gl::daemon {

/// The clients that follow events. One that is behind loses events, and is told so.
class Audience {
 public:
  /// `describe` need not say why a job waits.
  Audience(UserNames& users, Describe describe, std::function<protocol::GpusEvent()> describe_gpus)
      : users_(users), describe_(std::move(describe)), describe_gpus_(std::move(describe_gpus)) {}

  [[nodiscard]] bool empty() const { return missed_.empty(); }
  void add(Connection& client);
  /// These send an event if there is news.
  void tell_of(const Job& job);
  void tell_of_gpus();
  /// Sends the events that were waiting for a user's name.
  void release_held();

 private:
  void broadcast(const std::string& line);

  UserNames& users_;
  Describe describe_;
  std::function<protocol::GpusEvent()> describe_gpus_;
  std::map<std::shared_ptr<Connection>, bool> missed_;
  std::map<JobId, std::string> told_;
  std::string told_gpus_;
  std::vector<protocol::JobView> held_;
};

}  // namespace gl::daemon
