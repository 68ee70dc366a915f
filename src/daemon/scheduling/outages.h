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
  [[nodiscard]] const Outage* find(const Gpu& gpu) const;
  [[nodiscard]] const std::map<std::string, Outage>& all() const { return outages_; }
  void set(const std::string& uuid, const std::optional<Outage>& outage);

 private:
  Journal& journal_;
  std::map<std::string, Outage> outages_;
};

}  // namespace gl::daemon
