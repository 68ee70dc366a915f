#include "sched/fair_share.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gl {

double FairShare::decayed(const Balance& balance, Duration now) const {
  const auto age = static_cast<double>(std::max(now - balance.at, Duration()).count());
  return balance.gpu_ms * std::exp2(-age / static_cast<double>(half_life_.count()));
}

double FairShare::accrued(Weight weight, Duration started, Duration now) const {
  const double mean_life = static_cast<double>(half_life_.count()) / std::numbers::ln2;
  const auto age = static_cast<double>(std::max(now - started, Duration()).count());
  return static_cast<double>(weight) / kWholeGpu * mean_life * -std::expm1(-age / mean_life);
}

void FairShare::add(const Account& account, Balance amount) {
  for (Balance* balance : {&accounts_[account], &users_[account.first]}) {
    const Duration at = std::max(balance->at, amount.at);
    *balance = {decayed(*balance, at) + decayed(amount, at), at};
  }
}

double FairShare::of(UserId uid, Duration now) const {
  const auto found = users_.find(uid);
  return found == users_.end() ? 0 : decayed(found->second, now);
}

double FairShare::of(const Account& account, Duration now) const {
  const auto found = accounts_.find(account);
  return found == accounts_.end() ? 0 : decayed(found->second, now);
}

std::vector<Account> FairShare::prune(Duration now) {
  constexpr size_t kMostAgents = 1000;
  std::map<UserId, std::vector<std::pair<Duration, const Account*>>> by_user;
  for (const auto& [account, balance] : accounts_)
    by_user[account.first].emplace_back(balance.at, &account);
  std::vector<Account> dropped;
  for (auto& [uid, own] : by_user) {
    std::sort(own.rbegin(), own.rend());
    for (size_t i = 0; i < own.size(); ++i) {
      if (i >= kMostAgents || of(*own[i].second, now) < 1) dropped.push_back(*own[i].second);
    }
  }
  for (const Account& account : dropped) accounts_.erase(account);
  return dropped;
}

}  // namespace gl
