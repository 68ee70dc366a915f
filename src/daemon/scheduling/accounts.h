#pragma once

#include "daemon/host/gpus.h"
#include "daemon/jobs/journal.h"
#include "daemon/runtime/config.h"
#include "daemon/scheduling/plan_clock.h"
#include "sched/fair_share.h"

namespace gl::daemon {

/// What the daemon remembers of each user: their groups, and their recent GPU time.
class Accounts {
 public:
  Accounts(const PlanClock& clock, const Config& config, Journal& journal, const Gpus& gpus)
      : clock_(clock), config_(config), journal_(journal), gpus_(gpus) {}

  Result<> load(store::Store& store);
  void reconfigure() { shares_.set_half_life(config_.policy.half_life); }
  void on_change(const JobChange& change);
  /// Call now and then. Saving as each job ends would delay the start of the next job.
  void save();

  /// A user's groups are those that the kernel gave with their latest request for GPUs.
  void note_groups(UserId uid, std::vector<uint32_t> groups);
  [[nodiscard]] Limits limits_of(UserId uid) const;
  [[nodiscard]] TimeLimits time_limits(const Job& job) const;
  [[nodiscard]] const FairShare& shares() const { return shares_; }

 private:
  const PlanClock& clock_;
  const Config& config_;
  Journal& journal_;
  const Gpus& gpus_;
  std::map<UserId, std::vector<uint32_t>> groups_;
  FairShare shares_;
  std::set<Account> unsaved_;
  Duration pruned_at_{};
};

}  // namespace gl::daemon
