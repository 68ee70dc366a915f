#include "daemon/accounts.h"

namespace gl::daemon {
namespace {

constexpr const char* kGroups = "groups";     // "UID": "GID,GID"
constexpr const char* kGpuTime = "gpu_time";  // "UID AGENT": "GPU_MS AT_MS"

std::string subject_of(const Account& account) {
  return formatted("{} {}", account.first, account.second);
}

}  // namespace

Result<> Accounts::load() {
  const auto groups = ledger_.store().facts(kGroups);
  if (!groups) return pass_on(groups);
  for (const auto& [uid, list] : *groups) {
    auto& own = groups_[to_integer<UserId>(uid).value_or(0)];
    for (const std::string& gid : split(list, ","))
      own.push_back(to_integer<uint32_t>(gid).value_or(0));
  }
  const auto times = ledger_.store().facts(kGpuTime);
  if (!times) return pass_on(times);
  FairShare& shares = ledger_.lines().shares();
  shares.set_half_life(config_.policy.half_life);
  for (const auto& [subject, value] : *times) {
    const size_t space = subject.find(' ');
    const Strings numbers = split(value, " ");
    if (numbers.size() != 2) continue;
    shares.add(
        {to_integer<UserId>(subject.substr(0, space)).value_or(0), subject.substr(space + 1)},
        {static_cast<double>(to_integer<int64_t>(numbers[0]).value_or(0)),
         Duration(to_integer<int64_t>(numbers[1]).value_or(0))});
  }
  return {};
}

void Accounts::note_groups(UserId uid, std::vector<uint32_t> groups) {
  if (groups_[uid] == groups) return;
  ledger_.save_fact_later(kGroups, std::to_string(uid), comma_list(groups));
  groups_[uid] = std::move(groups);
}

Limits Accounts::limits_of(UserId uid) const {
  const auto groups = groups_.find(uid);
  Limits limits = groups == groups_.end() ? config_.limits_for(uid, {})
                                          : config_.limits_for(uid, groups->second);
  if (limits.gpus == kNoLimit) limits.gpus.reset();
  return limits;
}

TimeLimits Accounts::time_limits(const Job& job) const {
  if (job.kind == JobKind::kExternal) return {};
  TimeLimits limits =
      job.has_client() || job.kind == JobKind::kAdopted ? config_.run_time : config_.submit_time;
  auto own = limits_of(job.uid).time;
  // The limit for everyone only tightens those of run and submit.
  if (own && own == config_.limits.time) own = std::min(*own, limits.most.value_or(kNever));
  if (own) limits.most = *own < kNever ? own : std::nullopt;
  return limits;
}

void Accounts::charge(const Job& job) {
  if (job.parent != 0 || job.gpus.empty() || !job.started_at || !job.ended_at) return;
  Bytes largest = 0;
  for (const Gpu& gpu : monitor_.gpus()) largest = std::max(largest, gpu.memory_total.value_or(0));
  Lines& lines = ledger_.lines();
  const Weight weight = weight_of(job.gpus.size(), job.spec->gpus.booking(), largest);
  const Account account{job.uid, job.spec->agent};
  lines.shares().add(account, {lines.shares().accrued(weight, *job.started_at, *job.ended_at),
                               *job.ended_at - lines.drift()});
  unsaved_.insert(account);
  if (!job.terms.time_limit) lines.machine().note_unlimited_run(*job.ended_at - *job.started_at);
}

void Accounts::save() {
  FairShare& shares = ledger_.lines().shares();
  for (const Account& account : std::exchange(unsaved_, {})) {
    const Balance& balance = shares.accounts().at(account);
    ledger_.save_fact_later(kGpuTime, subject_of(account),
                            formatted("{:.0f} {}", balance.gpu_ms, balance.at.count()));
  }
  const Duration now = ledger_.lines().now();
  if (now - pruned_at_ < std::chrono::minutes(10)) return;
  pruned_at_ = now;
  for (const Account& account : shares.prune(now))
    ledger_.save_fact_later(kGpuTime, subject_of(account), std::nullopt);
}

}  // namespace gl::daemon
