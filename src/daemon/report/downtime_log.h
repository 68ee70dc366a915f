#pragma once

#include "daemon/host/gpus.h"
#include "daemon/scheduling/outages.h"
#include "protocol/spans.h"

namespace gl::daemon {

/// Remembers when each GPU was drained or failed, for the last eight days.
class DowntimeLog {
 public:
  DowntimeLog(const Clock& clock, Journal& journal, const Gpus& gpus, const Outages& outages)
      : clock_(clock), journal_(journal), gpus_(gpus), outages_(outages) {}

  Result<> load(store::Store& store);
  /// Call each second, and before `add_to`.
  void update();
  void add_to(protocol::Lanes& lanes, Duration since) const;

 private:
  [[nodiscard]] std::map<std::string, Outage> present_outages() const;

  const Clock& clock_;
  Journal& journal_;
  const Gpus& gpus_;
  const Outages& outages_;
  std::map<std::string, Downtime> periods_;  ///< By subject, so the oldest come first.
};

}  // namespace gl::daemon
