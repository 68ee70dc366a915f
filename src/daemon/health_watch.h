#pragma once

#include "daemon/outages.h"
#include "daemon/watch_parts.h"

namespace gl::daemon {

/// Takes broken GPUs out of service, tells of them and of a failing driver, and lets go of the
/// driver when the machine is drained.
class HealthWatch {
 public:
  HealthWatch(WatchParts parts, Outages& outages) : parts_(parts), outages_(outages) {}

  /// After each reading, and before anything is granted on it.
  void check();
  /// After a change to the outages, and now and then.
  void rest_if_drained();

 private:
  void on_xid(const Xid& xid);
  void check_for_losses();
  void check_driver();
  void tell_holders(const std::string& uuid, const std::string& text);

  WatchParts parts_;
  Outages& outages_;
  std::map<std::string, int> present_;  ///< The index of each GPU that was there and not lost.
  std::set<std::string> seen_;
  std::map<std::pair<std::string, int>, Duration> xids_told_;
  std::optional<Duration> trouble_since_;
  bool trouble_told_ = false;
};

}  // namespace gl::daemon
