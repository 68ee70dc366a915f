#pragma once

#include "daemon/outsiders.h"
#include "daemon/watch_parts.h"

namespace gl::daemon {

/// Does about outside use what the policy says.
class OutsideWatch {
 public:
  OutsideWatch(WatchParts parts, Outsiders& outsiders) : parts_(parts), outsiders_(outsiders) {}

  /// After a reading.
  void check();

 private:
  /// On the monotonic clock.
  struct Case {
    std::optional<OutsideAction> told;
    std::optional<Duration> term_due;
    std::optional<Duration> kill_due;
  };

  [[nodiscard]] bool is_allowed(const Outsider& outsider) const;
  void tell(const Outsider& outsider, const Gpu& gpu, OutsideAction action);
  void pursue(const Outsider& outsider, const Gpu& gpu, Case& record);

  WatchParts parts_;
  Outsiders& outsiders_;
  std::map<std::pair<int, uint64_t>, Case> cases_;
};

}  // namespace gl::daemon
