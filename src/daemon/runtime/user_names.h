#pragma once

#include <map>
#include <string>

#include "daemon/runtime/loop.h"
#include "model/job.h"

namespace gl::daemon {

/// Users' names, looked up off the loop because a directory server can stall.
class UserNames {
 public:
  UserNames(Loop& loop, Callback on_resolved)
      : workers_(loop, 2), on_resolved_(std::move(on_resolved)) {}

  /// The name if it is known, and the number meanwhile. Starts a look-up if one is due.
  const std::string& name(UserId uid);

  /// Calls back with the user of that name or number, if there is one.
  void find(const std::string& name, std::function<void(std::optional<UserId>)> callback);

  /// The names that are known so far, for use on another thread.
  [[nodiscard]] std::map<UserId, std::string> snapshot() const;

  [[nodiscard]] bool busy() const { return pending_ > 0; }

 private:
  struct Entry {
    std::string name;
    Duration asked_at{};
  };

  Workers workers_;
  Callback on_resolved_;
  std::map<UserId, Entry> entries_;
  size_t pending_ = 0;
};

}  // namespace gl::daemon
