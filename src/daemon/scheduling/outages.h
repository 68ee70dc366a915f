#pragma once

#include "daemon/jobs/journal.h"
#include "model/facts.h"

namespace gl::daemon {

/// The GPUs that stay out of service until an admin resumes them.
class Outages {
 public:
  /// In place of a UUID. It covers GPUs that come later too, as new MIG slices do.
  static constexpr const char* kWholeMachine = "*";

  explicit Outages(Journal& journal) : journal_(journal) {}

  Result<> load(store::Store& store);
  /// The stored outage that covers the GPU, or null.
  [[nodiscard]] const Outage* find(const Gpu& gpu) const;
  /// The outage that keeps jobs off the GPU now. A GPU that is left out of the pool counts as
  /// drained, and a lost GPU counts as failed. With `only_failures`, no drain counts.
  [[nodiscard]] std::optional<Outage> in_effect(const Gpu& gpu, bool only_failures = false) const;
  [[nodiscard]] const std::map<std::string, Outage>& all() const { return outages_; }
  void set(const std::string& uuid, const std::optional<Outage>& outage);

 private:
  Journal& journal_;
  std::map<std::string, Outage> outages_;
};

}  // namespace gl::daemon
