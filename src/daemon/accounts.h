#pragma once

#include "daemon/ledger.h"
#include "daemon/monitor.h"

namespace gl::daemon {

/// What the daemon remembers of each user: their groups, and their recent GPU time.
class Accounts {
 public:
  Accounts(const Config& config, Ledger& ledger, const Monitor& monitor)
      : config_(config), ledger_(ledger), monitor_(monitor) {}

  Result<> load();
  /// A user's groups are those that the kernel gave with their latest request for GPUs.
  void note_groups(UserId uid, std::vector<uint32_t> groups);
  [[nodiscard]] Limits limits_of(UserId uid) const;
  [[nodiscard]] TimeLimits time_limits(const Job& job) const;

  /// For a job that has ended.
  void charge(const Job& job);
  /// Call now and then. It keeps those writes off the start of the next job.
  void save();

 private:
  const Config& config_;
  Ledger& ledger_;
  const Monitor& monitor_;
  std::map<UserId, std::vector<uint32_t>> groups_;
  std::set<Account> unsaved_;
  Duration pruned_at_{};
};

}  // namespace gl::daemon
