#pragma once

#include <map>
#include <string>
#include <string_view>

#include "sched/pool.h"

namespace gl {

/// Whose GPU time it is. An empty agent is the user at a prompt.
using Account = std::pair<UserId, std::string>;

/// GPU time, as it had decayed by a moment.
struct Balance {
  double gpu_ms = 0;
  Duration at{};
};

/// The recent GPU time of ended jobs. Time counts half as much with each half-life that passes.
class FairShare {
 public:
  void set_half_life(Duration half_life) { half_life_ = half_life; }

  /// What a job that has held this weight since `started` counts for now.
  [[nodiscard]] double accrued(Weight weight, Duration started, Duration now) const;
  void add(const Account& account, Balance amount);

  [[nodiscard]] double of(UserId uid, Duration now) const;
  [[nodiscard]] double of(const Account& account, Duration now) const;
  [[nodiscard]] const std::map<Account, Balance>& accounts() const { return accounts_; }

  /// Forgets the accounts that have decayed to nothing, and each user's least recently used above
  /// a limit. Returns them.
  std::vector<Account> prune(Duration now);

 private:
  [[nodiscard]] double decayed(const Balance& balance, Duration now) const;

  Duration half_life_ = std::chrono::hours(24);
  std::map<Account, Balance> accounts_;
  std::map<UserId, Balance> users_;
};

}  // namespace gl
