#pragma once

#include "daemon/enforce/escalation.h"

namespace gl::daemon {

/// Logs, reports or stops outside use, as `outside.action` says.
class OutsideRule {
 public:
  OutsideRule(RuleParts parts, UserNames& users) : parts_(parts), users_(users) {}

  /// After a reading.
  void check();

 private:
  struct Case {
    JobId job = 0;  ///< If the process has strayed from one.
    std::optional<OutsideAction> told;
    int next_signal = 0;
  };
  using Offence = Escalation::Offence;

  [[nodiscard]] bool is_allowed(const Outsider& outsider) const;
  void tell(const Outsider& outsider, const Gpu& gpu, OutsideAction action);
  void pursue(const Offence& offence, const Outsider& outsider, const Gpu& gpu, Case& record);

  RuleParts parts_;
  UserNames& users_;
  std::map<Offence, Case> cases_;
};

}  // namespace gl::daemon
