#pragma once

#include "daemon/tenants.h"
#include "daemon/user_names.h"

namespace gl::daemon {

/// Decides what state each card is in.
class Pools {
 public:
  Pools(const Config& config, Ledger& ledger, const Monitor& monitor, Tenants& tenants,
        UserNames& users)
      : config_(config), ledger_(ledger), monitor_(monitor), tenants_(tenants), users_(users) {}

  /// The cards that a job chooses from: the machine's if `parent` is 0, or else that job's. The
  /// pool is valid until the loop's next event.
  [[nodiscard]] Pool pool_of(JobId parent) const;

  /// Why a card is neither free nor merely leased; otherwise empty.
  [[nodiscard]] std::string card_reason(const Card& card) const;

 private:
  using Holders = std::vector<const LiveJob*>;

  [[nodiscard]] const GpuProcess* intruder_on(const Gpu& gpu, const Holders& holders = {}) const;
  [[nodiscard]] Bytes unlisted_memory_on(const Gpu& gpu) const;
  [[nodiscard]] Bytes unbooked_on(const Gpu& gpu, const Holders& sharers, bool nested) const;
  [[nodiscard]] Card card_for(const Gpu& gpu, const Holders& holders, const Job* outer) const;
  [[nodiscard]] Holding holding_for(const LiveJob& job) const;

  const Config& config_;
  Ledger& ledger_;
  const Monitor& monitor_;
  Tenants& tenants_;
  UserNames& users_;
};

}  // namespace gl::daemon
