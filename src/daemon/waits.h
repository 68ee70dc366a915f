#pragma once

#include <functional>
#include <map>
#include <memory>

#include "daemon/connection.h"
#include "protocol/messages.h"

namespace gl::daemon {

using Describe = std::function<protocol::JobView(const Job&)>;

/// The clients that wait for a job to start or end.
class Waits {
 public:
  explicit Waits(Describe describe) : describe_(std::move(describe)) {}

  void add(const protocol::WaitRequest& request, Connection& client);

  /// The job has started or ended.
  void on_change(const Job& job);

 private:
  Describe describe_;
  std::map<JobId, std::map<std::shared_ptr<Connection>, bool>> until_started_;
};

}  // namespace gl::daemon
