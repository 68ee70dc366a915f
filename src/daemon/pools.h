#pragma once

#include "daemon/outages.h"
#include "daemon/outsiders.h"

namespace gl::daemon {

/// Decides what state each GPU is in.
class Pools {
 public:
  Pools(const Config& config, Ledger& ledger, const Monitor& monitor, Tenants& tenants,
        Outsiders& outsiders, const Outages& outages)
      : config_(config),
        ledger_(ledger),
        monitor_(monitor),
        tenants_(tenants),
        outsiders_(outsiders),
        outages_(outages) {}

  /// The GPUs that a job chooses from: the machine's if `parent` is 0, or else that job's. The
  /// pool is valid until the loop's next event.
  [[nodiscard]] Pool pool_of(JobId parent) const;

  /// Why the GPU is out of service, and who is on it without a lease; empty if neither applies.
  [[nodiscard]] std::string card_reason(const PoolGpu& card, bool with_outsiders = true) const;

 private:
  using Holders = std::vector<LiveJob*>;

  /// A GPU that is in outside use, or could not be read.
  struct Absence {
    Duration since{};
    JobId waiter = 0;  ///< The job that GPUs were being kept for as it began.
  };

  [[nodiscard]] bool is_expected_back(const PoolGpu& card) const;

  static const GpuProcess* intruder_on(const Gpu& gpu);
  [[nodiscard]] Bytes unlisted_memory_on(const Gpu& gpu) const;
  [[nodiscard]] Bytes unbooked_on(const Gpu& gpu, const Holders& sharers, bool nested) const;
  [[nodiscard]] PoolGpu card_for(const Gpu& gpu, const Holders& holders, const Job* outer) const;
  [[nodiscard]] Lease holding_for(const LiveJob& job) const;

  const Config& config_;
  Ledger& ledger_;
  const Monitor& monitor_;
  Tenants& tenants_;
  Outsiders& outsiders_;
  const Outages& outages_;
  mutable std::map<std::string, Absence> absences_;
};

}  // namespace gl::daemon
