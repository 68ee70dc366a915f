#pragma once

#include "daemon/enforce/escalation.h"
#include "daemon/host/monitor.h"
#include "daemon/scheduling/outages.h"

namespace gl::daemon {

/// Takes broken GPUs out of service, reports them and a failing driver, and closes the driver when
/// the machine is drained.
class HealthRule {
 public:
  HealthRule(RuleParts parts, Monitor& monitor, Outages& outages, Journal& journal)
      : parts_(parts), monitor_(monitor), outages_(outages), journal_(journal) {}

  /// After each reading, and before anything is granted on it.
  void check();
  /// Closes the driver if every GPU is out of service and has no job, and reopens it otherwise.
  /// Call each second, and after a change to the outages.
  void rest_if_drained();

 private:
  void on_xid(const Xid& xid);
  void check_for_losses();
  void check_driver();
  void tell_holders(const std::string& uuid, const std::string& text);

  RuleParts parts_;
  Monitor& monitor_;
  Outages& outages_;
  Journal& journal_;
  std::map<std::string, int> present_;  ///< The index of each GPU that was there and not lost.
  std::set<std::string> seen_;
  std::map<std::pair<std::string, int>, Duration> xids_told_;
  std::optional<Duration> failing_since_;
  bool has_told_of_failure_ = false;
};

}  // namespace gl::daemon
