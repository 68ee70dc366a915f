#include "sched/scheduler.h"

#include <algorithm>

#include "sched/forecast.h"

namespace gl {

using Entry = WaitQueue::Entry;

/// One look at the queue, in three steps: start waiters in their order until one does not fit, keep
/// GPUs for that one, and fill what idles meanwhile with later waiters that cannot delay it.
///
/// For example, it is 12:00 on four GPUs. Job 1 has GPUs 0 and 1 until its limit at 15:00. These
/// wait, in this order:
///
///     job 2   1 GPU    1 hour
///     job 3   4 GPUs   8 hours
///     job 4   1 GPU    5 hours
///     job 5   1 GPU    2 hours
///
/// 1. `find_first` gives job 2, which fits, and `start` books GPU 2 for it until 13:00. Then it
///    gives job 3, which does not fit, so job 3 is the first waiter.
/// 2. `keep_for` finds that four GPUs are free by 15:00 at the latest. That is job 3's promise, and
///    all four are kept for it from then on.
/// 3. `find_filler` passes over job 4, which would still be on GPU 3 at 15:00, and gives job 5,
///    which is gone by 14:00. Job 5 starts on GPU 3.
///
/// If job 1 had no time limit, nothing could be promised. GPU 3 would then be earmarked for job 3
/// for a minute, and go to job 4 if job 1 were still there after that.
class Scheduler::Pass {
 public:
  Pass(const Scheduler& scheduler, const Pool& pool, Duration now)
      : self_(scheduler),
        memory_(scheduler.memory_),
        pool_(pool),
        now_(now),
        bookings_(pool, now),
        ordering_(self_.queue_, self_.policy_, self_.shares_, now) {
    for (const Lease& job : pool.leases)
      count_holder(job.uid, job.agent, bookings_.weight(job.gpus.size(), job.share), job.started,
                   job.due);
  }

  const Decisions& decide() {
    review_earmarks();
    const Entry* first = find_first();
    for (;
         first != nullptr && bookings_.can_start(first->need()) && within_cap_at(*first) == -kNever;
         first = find_first())
      start(*first);
    const bool was_promised =
        first != nullptr && std::count(memory_.front.begin(), memory_.front.end(), first->id) > 0;
    // With nobody to keep GPUs for, as while the driver hangs, a promise is still remembered.
    if (first != nullptr) memory_.front.clear();
    for (const Start& started : decisions_.starts) {
      std::erase(memory_.front, started.id);
      memory_.front.push_back(started.id);
    }
    keep_for(first, was_promised);
    if (was_promised || promised_ != 0) memory_.front.push_back(decisions_.first);
    while (const Entry* later = bookings_.any_room() ? find_filler() : nullptr) start(*later);
    decisions_.keeps_gpus = first != nullptr && bookings_.any_room_for(first->need());
    return decisions_;
  }

  Memory take_memory() { return std::move(memory_); }

  /// After `decide`.
  std::vector<WaitEstimate> explain(size_t most, const std::vector<JobId>& also) {
    std::vector<const Entry*> order;
    for (const Start& started : decisions_.starts) order.push_back(self_.queue_.find(started.id));
    if (first_ != nullptr) order.push_back(first_);
    std::set<JobId> unlisted(also.begin(), also.end());
    for (const Entry* entry : ordering_.list(bookings_, most)) {
      if (entry != first_ && !started_.contains(entry->id)) order.push_back(entry);
    }

    Forecast forecast(pool_, now_, self_.usual_run_, self_.caps_);
    std::vector<WaitEstimate> estimates;
    estimates.reserve(order.size() + also.size());
    for (const Entry* entry : order) {
      unlisted.erase(entry->id);
      WaitEstimate& estimate = estimates.emplace_back(estimate_for(*entry));
      if (estimate.verdict == Verdict::kStart) {
        forecast.add_start(*entry, decisions_.starts[estimates.size() - 1].gpus);
        estimate.start = now_;
      } else if (estimate.verdict != Verdict::kSuspended) {
        estimate.start = forecast.add(*entry);
        for (size_t i = 0; estimate.start && i < forecast.chosen().size(); ++i)
          estimate.gpus[forecast.chosen()[i]] = true;
      }
      estimate.place = static_cast<int>(estimates.size());
      estimate.promised = entry->id == promised_;
      if (estimate.promised) estimate.start = decisions_.first_starts_by;
    }
    for (const JobId id : unlisted) {
      if (const Entry* entry = self_.queue_.find(id)) estimates.push_back(estimate_for(*entry));
    }
    return estimates;
  }

 private:
  [[nodiscard]] bool is_skipped(JobId id) const {
    return started_.contains(id) || self_.suspended_.contains(id);
  }

  [[nodiscard]] Weight weight(const Entry& entry) const {
    return bookings_.weight(entry.kind->count, entry.request->booking());
  }

  void count_holder(UserId uid, std::string_view agent, Weight amount, Duration started,
                    Duration due) {
    ordering_.add_holder(uid, agent, amount, started);
    if (self_.caps_.contains(uid)) capped_[uid].emplace(std::clamp(due, now_, kNever), amount);
  }

  /// When enough of its owner's jobs will have ended for their limit; -kNever if none need to.
  [[nodiscard]] Duration within_cap_at(const Entry& entry) const {
    const auto cap = self_.cap_of(entry.uid);
    Weight excess = cap ? ordering_.held_by(entry.uid) + weight(entry) - *cap * kWholeGpu : 0;
    if (excess <= 0) return -kNever;
    if (!capped_.contains(entry.uid)) return kNever;
    for (const auto& [due, amount] : capped_.at(entry.uid)) {
      if ((excess -= amount) <= 0) return due;
    }
    return kNever;
  }

  /// How much more the user may take for this long, leaving enough for the first waiter if that is
  /// theirs.
  [[nodiscard]] Weight allowance(UserId uid, Duration length) const {
    const auto cap = self_.caps_.find(uid);
    if (cap == self_.caps_.end()) return std::numeric_limits<Weight>::max();
    const Weight left = cap->second * kWholeGpu - ordering_.held_by(uid);
    // Or their own small jobs could keep a large one over the limit for ever.
    const WaitQueue::Owner& owner = self_.queue_.owners().at(uid);
    const Weight oldest = weight(*owner.oldest);
    if (ordering_.is_overdue(owner) && !is_skipped(owner.oldest->id) && oldest > left &&
        oldest <= cap->second * kWholeGpu)
      return 0;
    const bool ends_in_time = promised_ != 0 && now_ + length <= decisions_.first_starts_by;
    return first_ != nullptr && first_->uid == uid && !ends_in_time ? left - weight(*first_) : left;
  }

  /// `test`, within the user's limit.
  template <typename Test>
  [[nodiscard]] WaitQueue::Filter filter_for(UserId uid, Test test) const {
    const Weight briefly = allowance(uid, {});
    if (briefly <= 0) return nullptr;
    return [this, test, briefly, lastingly = allowance(uid, kNever)](const Kind& kind, Bytes share,
                                                                     Duration length) {
      return !(kind.background && self_.background_paused_) && test(kind, share, length) &&
             bookings_.weight(kind.count, share) <=
                 (now_ + length <= decisions_.first_starts_by ? briefly : lastingly);
    };
  }

  [[nodiscard]] const Entry* find(const Ordering::FilterFor& filters) const {
    return ordering_.first(filters, [this](JobId id) { return is_skipped(id); });
  }

  /// The next waiter that can start without delaying the first.
  [[nodiscard]] const Entry* find_filler() const {
    const auto fits = [this](const Kind& kind, Bytes share, Duration length) {
      return bookings_.can_start({kind.gpus, kind.count, share, length});
    };
    const WaitQueue::Leads leads = self_.queue_.survey(fits);
    if (leads.rare.empty()) return nullptr;
    return find([&](UserId uid) -> WaitQueue::Filter {
      if (!leads.has(uid)) return nullptr;
      return filter_for(uid, [&, uid](const Kind& kind, Bytes share, Duration length) {
        return leads.has(uid, kind) && fits(kind, share, length);
      });
    });
  }

  void review_earmarks() {
    std::erase_if(memory_.earmarks,
                  [this](const auto& one) { return !self_.queue_.has_kind(one.first); });
    for (auto& [kind, earmark] : memory_.earmarks) {
      if (!earmark.ends || *earmark.ends > now_) continue;
      earmark = {earmark.failures + 1, std::nullopt, *earmark.ends, earmark.share};
    }
  }

  /// Whether jobs that have outlasted an earmark stand in the way of this kind of waiter.
  [[nodiscard]] bool gives_way(const Kind& kind, Bytes share) const {
    const auto earmark = memory_.earmarks.find(kind);
    return earmark != memory_.earmarks.end() &&
           !bookings_.within_reach({kind.gpus, kind.count, std::max(share, earmark->second.share)},
                                   earmark->second.long_running_before);
  }

  // Nobody knows when outside use, a fault or a long-running job will end, so no GPU idles for
  // them.
  [[nodiscard]] const Entry* find_first() const {
    const auto worth_keeping_for = [this](const Kind& kind, Bytes share, Duration /*length*/) {
      if (!kind.waits) return bookings_.can_start({kind.gpus, kind.count, share});
      return bookings_.within_reach({kind.gpus, kind.count, share}) && !gives_way(kind, share);
    };
    const WaitQueue::Leads leads = self_.queue_.survey(worth_keeping_for);
    const Entry* first = find(
        [&](UserId uid) { return leads.has(uid) ? filter_for(uid, worth_keeping_for) : nullptr; });
    if ((first != nullptr && first->promoted) || self_.policy_.order != Order::kFifo) return first;
    // A promise holds against jobs that join the queue ahead of it, as one that is released does.
    for (const JobId id : memory_.front) {
      const Entry* ahead = self_.queue_.find(id);
      if (ahead == nullptr || is_skipped(id) || (ahead->background && self_.background_paused_))
        continue;
      if (first != nullptr && first->uid == ahead->uid && first->priority > ahead->priority) break;
      // Its owner's short jobs may have taken it over their limit for the time being.
      if (worth_keeping_for(*ahead->kind, ahead->request->booking(), {}) &&
          within_cap_at(*ahead) < kNever)
        return ahead;
    }
    return first;
  }

  void keep_for(const Entry* first, bool was_promised) {
    first_ = first;

    if (first == nullptr) return;
    decisions_.first = memory_.kept_for = first->id;
    const Need need = first->need();
    if (const Duration latest = std::max(bookings_.latest_start(need), within_cap_at(*first));
        latest < kNever) {
      const bool stands_in = !self_.away_.empty() && *self_.away_.begin() < first->id;
      if (self_.policy_.order == Order::kFifo && (was_promised || !stands_in))
        promised_ = first->id;
      decisions_.first_starts_by = latest;
      if (memory_.earmarks.contains(*first->kind)) memory_.earmarks[*first->kind].ends.reset();
      return bookings_.keep_enough(need, latest);
    }
    if (!bookings_.any_room_for(need)) return;  // An earmark begins with the first GPU that idles.
    constexpr int kMostGrowths = 10;
    Earmark& earmark = memory_.earmarks[*first->kind];
    earmark.share = need.share;
    if (!earmark.ends)
      earmark.ends =
          now_ + self_.policy_.first_earmark * (1 << 2 * std::min(earmark.failures, kMostGrowths));
    decisions_.earmark_ends = earmark.ends;
    bookings_.keep_all(need, *earmark.ends);
  }

  void start(const Entry& entry) {
    std::vector<size_t> gpus = bookings_.book(entry.need());
    const Strings& named = entry.request->ids;
    std::stable_sort(gpus.begin(), gpus.end(), [&](size_t a, size_t b) {
      const auto place = [&](size_t gpu) {
        return std::find(named.begin(), named.end(), pool_.gpus[gpu].reading->names.uuid);
      };
      return place(a) < place(b);
    });
    decisions_.starts.push_back({entry.id, std::move(gpus)});
    started_.insert(entry.id);
    count_holder(entry.uid, entry.agent, weight(entry), now_, now_ + entry.length);
  }

  [[nodiscard]] WaitEstimate estimate_for(const Entry& entry) const {
    const Need need = entry.need();
    WaitEstimate estimate{entry.id};
    if (started_.contains(entry.id)) {
      estimate.verdict = Verdict::kStart;
    } else if (is_skipped(entry.id) || (entry.background && self_.background_paused_)) {
      estimate.verdict = Verdict::kSuspended;
    } else if (!bookings_.within_reach(need)) {
      estimate.verdict = Verdict::kGpusUnavailable;
    } else if (&entry == first_ ? within_cap_at(entry) != -kNever &&
                                      bookings_.open_for(need).count() >= need.count
                                : weight(entry) > allowance(entry.uid, entry.length)) {
      estimate.verdict = Verdict::kOverLimit;
    } else if (bookings_.open_for(need).count() >= need.count) {
      estimate.verdict = Verdict::kBehind;
    } else {
      estimate.gives_way = gives_way(*entry.kind, need.share);
    }
    return estimate;
  }

  const Scheduler& self_;
  Memory memory_;  ///< A copy, which only `Scheduler::decide` keeps.
  const Pool& pool_;
  Duration now_;
  Bookings bookings_;
  Ordering ordering_;
  Decisions decisions_;
  std::set<JobId> started_;
  std::map<UserId, std::multimap<Duration, Weight>>
      capped_;  ///< What users with a limit hold, by its end.
  const Entry* first_ = nullptr;
  JobId promised_ = 0;
};

void Scheduler::remove(JobId id, bool started, Duration now) {
  const Kind kind = *queue_.find(id)->kind;
  const Bytes share = queue_.find(id)->request->booking();
  queue_.remove(id, started, now);
  suspended_.erase(id);
  std::erase(memory_.front, id);
  if (memory_.kept_for == id) memory_.kept_for = 0;
  if (away_.erase(id) > 0) return;  // Its earmarks go on growing when it is back.
  const auto earmark = memory_.earmarks.find(kind);
  if (earmark != memory_.earmarks.end() &&
      (!queue_.has_kind(kind) || (started && share >= earmark->second.share)))
    memory_.earmarks.erase(earmark);
}

void Scheduler::set_suspended(JobId id, bool suspended) {
  if (suspended) {
    suspended_.insert(id);
  } else {
    suspended_.erase(id);
  }
}

void Scheduler::set_away(JobId id) {
  suspended_.insert(id);
  away_.insert(id);
}

void Scheduler::set_cap(UserId uid, std::optional<int> gpus) {
  if (gpus) {
    caps_[uid] = *gpus;
  } else {
    caps_.erase(uid);
  }
}

std::optional<int> Scheduler::cap_of(UserId uid) const {
  const auto cap = caps_.find(uid);
  return cap == caps_.end() ? std::nullopt : std::optional(cap->second);
}

Decisions Scheduler::decide(const Pool& pool, Duration now) {
  queue_.adapt(policy_.order, pool.gpus);
  Pass pass(*this, pool, now);
  Decisions decisions = pass.decide();
  memory_ = pass.take_memory();
  return decisions;
}

Review Scheduler::review(const Pool& pool, Duration now, size_t most,
                         const std::vector<JobId>& also) const {
  Pass pass(*this, pool, now);
  Review review{pass.decide()};
  review.queue = pass.explain(most, also);
  return review;
}

std::pair<Duration, JobId> Scheduler::leeway(Pool pool, JobId running, Duration now) const {
  const Decisions decisions = Pass(*this, pool, now).decide();
  const auto job = std::find_if(pool.leases.begin(), pool.leases.end(),
                                [running](const Lease& one) { return one.id == running; });
  if (policy_.order != Order::kFifo || job == pool.leases.end() || !decisions.first_starts_by)
    return {kNever, 0};
  const Duration promise = *decisions.first_starts_by;
  const UserId holder = job->uid;
  const Duration due = std::exchange(job->due, kNever);
  for (const Start& start : decisions.starts) {
    const Entry& entry = *queue_.find(start.id);
    pool.leases.push_back({entry.id, entry.uid, entry.agent, start.gpus, entry.request->booking(),
                           now, std::min(now + entry.length, kNever)});
  }
  const UserId owner = queue_.find(decisions.first)->uid;
  if (caps_.contains(owner) && holder == owner && due <= promise)
    return {promise - due, decisions.first};
  // Either the waiter can do without its GPUs, or they must be free in time.
  if (Bookings(pool, now).latest_start(queue_.find(decisions.first)->need()) <= promise)
    return {kNever, 0};
  return {promise - due, decisions.first};
}

}  // namespace gl
