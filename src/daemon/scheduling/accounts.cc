#include "daemon/scheduling/accounts.h"

#include "model/facts.h"

namespace gl::daemon {
namespace {

std::string subject_of(const Account& account) {
  return formatted("{} {}", account.first, account.second);
}

}  // namespace

Result<> Accounts::load(store::Store& store) {
  const auto groups = load_facts<UserGroups>(store);
  if (!groups) return pass_on(groups);
  for (const auto& [subject, user] : *groups) groups_[user.uid] = user.groups;
  const auto times = load_facts<GpuTime>(store);
  if (!times) return pass_on(times);
  reconfigure();
  for (const auto& [subject, time] : *times)
    shares_.add({time.uid, time.agent}, {time.gpu_ms, time.at});
  return {};
}

void Accounts::note_groups(UserId uid, std::vector<uint32_t> groups) {
  if (groups_[uid] == groups) return;
  journal_.put_fact(std::to_string(uid), UserGroups{uid, groups});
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
  if (job.rules().limits == LimitClass::kNone) return {};
  TimeLimits limits =
      job.rules().limits == LimitClass::kRun ? config_.run_time : config_.submit_time;
  auto own = limits_of(job.uid).time;
  // The limit for everyone only tightens those of run and submit.
  if (own && own == config_.limits.time) own = std::min(*own, limits.most.value_or(kNever));
  if (own) limits.most = *own < kNever ? own : std::nullopt;
  return limits;
}

void Accounts::on_change(const JobChange& change) {
  const Job& job = change.job;
  const auto started = job.attempt->started_steady;
  if (change.kind != JobChange::kAttemptEnded || job.parent != 0 || !started ||
      job.spec->preemptible)
    return;
  Bytes largest = 0;
  for (const Gpu& gpu : gpus_.gpus()) largest = std::max(largest, gpu.memory_total.value_or(0));
  const Weight weight = weight_of(job.attempt->gpus.size(), job.spec->gpus.booking(), largest);
  const Duration ended = std::max(std::get<Ended>(job.status).at.steady, *started);
  const Account account{job.uid, job.spec->agent};
  shares_.add(account, {shares_.accrued(weight, *started, ended), clock_.from_steady(ended)});
  unsaved_.insert(account);
}

void Accounts::save() {
  for (const Account& account : std::exchange(unsaved_, {})) {
    const Balance& balance = shares_.accounts().at(account);
    journal_.put_fact(subject_of(account),
                      GpuTime{account.first, account.second, balance.gpu_ms, balance.at});
  }
  const Duration now = clock_.now();
  if (now - pruned_at_ < std::chrono::minutes(10)) return;
  pruned_at_ = now;
  for (const Account& account : shares_.prune(now))
    journal_.erase_fact<GpuTime>(subject_of(account));
}

}  // namespace gl::daemon
