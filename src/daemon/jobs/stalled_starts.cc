#include "daemon/jobs/stalled_starts.h"

#include "daemon/runtime/log.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// For each user. A trial on a dead file system is a process that stays until that is back.
constexpr int kMostTrials = 32;

}  // namespace

StalledStarts::Paths StalledStarts::paths_of(const Job& job) {
  return {job.spec->script.directory, job.spec->script.output};
}

const StalledStarts::Entry* StalledStarts::find(const Job& job) const {
  const auto owner = owners_.find(job.uid);
  if (owner == owners_.end() || !job.rules().is_launched) return nullptr;
  const auto found = owner->second.entries.find(paths_of(job));
  return found == owner->second.entries.end() ? nullptr : &found->second;
}

std::string StalledStarts::reason_for(const Job& job) const {
  const Entry* entry = find(job);
  return entry == nullptr ? "" : entry->reason;
}

int StalledStarts::count_for(const Job& job) const {
  const Entry* entry = find(job);
  return entry == nullptr ? 0 : entry->stalls;
}

void StalledStarts::on_change(const JobChange& change) {
  const Attempt& attempt = *change.job.attempt;
  if (change.kind != JobChange::kAttemptEnded) return;
  if (attempt.sequel == Sequel::kRequeue) {
    if (!attempt.reason.empty()) add(change.job, attempt.reason);
  } else if (attempt.exit_code && find(change.job) != nullptr) {
    owners_.at(change.job.uid).entries.at(paths_of(change.job)).pause = kFirstPause;
  }
}

void StalledStarts::add(const Job& job, const std::string& reason) {
  log("job {} has not run, and is queued again: {}", job.id, reason);
  Owner& owner = owners_[job.uid];
  const Paths paths = paths_of(job);
  Entry& entry = owner.entries.try_emplace(paths, loop_).first->second;
  entry.reason = reason + "; it will be tried again";
  if (!owner.stalled.insert(paths).second) return;
  entry.trial.reset();
  owner.on_trial.erase(paths);
  owner.untried.erase(paths);
  log("the paths of job {} are tried again in {}", job.id, format_duration(entry.pause));
  entry.timer.after(entry.pause, [this, &owner, paths] {
    owner.untried.insert(paths);
    begin_trials();
  });
  ++entry.stalls;
  entry.pause = std::min(4 * entry.pause, kLongestPause);
  slicer_.post([this, uid = job.uid, kept_back = keep_back_(job.uid), last = JobId{0}]() mutable {
    const auto next = table_.all().upper_bound(last);
    if (next == table_.all().end()) return false;
    last = next->first;
    if (next->second.uid == uid) gate_.consider(last);
    return true;
  });
}

bool StalledStarts::keeps_out(const Job& job) {
  const auto found = owners_.find(job.uid);
  if (found == owners_.end() || !job.rules().is_launched) return false;
  Owner& owner = found->second;
  if (owner.stalled.empty() && find(job) == nullptr) return false;
  const auto [entry, is_new] = owner.entries.try_emplace(paths_of(job), loop_);
  if (is_new) {
    entry->second.reason =
        "its directory and output are being tried, as a file system does not answer for another "
        "job of its owner's";
    owner.untried.insert(entry->first);
    retry_.after(0s, [this] { begin_trials(); });
  }
  if (!entry->second.reason.empty()) entry->second.jobs.insert(job.id);
  return !entry->second.reason.empty();
}

const Job* StalledStarts::any_job_of(Entry& entry) {
  for (; !entry.jobs.empty(); entry.jobs.erase(entry.jobs.begin())) {
    if (const Job* job = table_.find(*entry.jobs.begin())) return job;
  }
  return nullptr;
}

void StalledStarts::begin_trials() {
  for (auto& [uid, owner] : owners_) {
    // A trial whose jobs have all been killed does not count toward the limit.
    auto trials = std::count_if(owner.on_trial.begin(), owner.on_trial.end(),
                                [this, &entries = owner.entries](const Paths& paths) {
                                  return any_job_of(entries.at(paths)) != nullptr;
                                });
    while (!owner.untried.empty() && trials < kMostTrials) {
      const Paths paths = *owner.untried.begin();
      Entry& entry = owner.entries.at(paths);
      const Job* job = any_job_of(entry);
      const auto context =
          job != nullptr ? environments_.context_of(*job).value_or(nullptr) : nullptr;
      auto socket = context ? launcher_.try_paths(*job, context->identity) : os::Fd();
      if (!socket) break;
      owner.untried.erase(paths);
      if (!*socket) {
        end_trial(uid, paths);  // There is no job left, or its start will say what is wrong.
        continue;
      }
      ++trials;
      owner.on_trial.insert(paths);
      entry.trial = FdWatch(loop_, std::move(*socket));
      entry.trial.once(FdWatch::kReadable, [this, user = uid, paths] {
        end_trial(user, paths);
        begin_trials();
      });
    }
    if (!owner.untried.empty()) retry_.after(2s, [this] { begin_trials(); });
  }
}

void StalledStarts::end_trial(UserId uid, const Paths& paths) {
  Owner& owner = owners_.at(uid);
  Entry& entry = owner.entries.at(paths);
  owner.stalled.erase(paths);
  owner.on_trial.erase(paths);
  entry.trial.reset();
  entry.reason.clear();
  entry.timer.after(10min, [&owner, paths] { owner.entries.erase(paths); });
  std::vector<JobId> ids(entry.jobs.begin(), entry.jobs.end());
  entry.jobs.clear();
  const size_t count = ids.size();
  slicer_.post(
      Slicer::counting(count, [this, ids = std::move(ids)](size_t i) { gate_.consider(ids[i]); }));
}

}  // namespace gl::daemon
