#pragma once

#include "daemon/ledger.h"

namespace gl::daemon {

struct Outage {
  GpuState state = GpuState::kDrained;  ///< Or kFailed.
  std::string reason;
};

/// The GPUs that stay out of service until an admin resumes them.
class Outages {
 public:
  /// In place of a UUID. It covers GPUs that come later too, as new MIG slices do.
  static constexpr const char* kWholeMachine = "*";

  explicit Outages(Ledger& ledger) : ledger_(ledger) {}

  Result<> load();
  [[nodiscard]] const Outage* find(const Gpu& gpu) const;
  [[nodiscard]] const std::map<std::string, Outage>& all() const { return outages_; }
  void set(const std::string& uuid, const std::optional<Outage>& outage);

 private:
  Ledger& ledger_;
  std::map<std::string, Outage> outages_;
};

}  // namespace gl::daemon
