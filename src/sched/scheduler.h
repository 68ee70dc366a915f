#pragma once

#include <deque>

#include "sched/decisions.h"
#include "sched/ordering.h"
#include "sched/run_times.h"

namespace gl {

/// Decides who starts, on which GPUs. It has no clock and makes no system call, so the same calls
/// give the same decisions. docs/users/scheduling.md has the rules.
class Scheduler {
 public:
  Scheduler(const Policy& policy, const FairShare& shares, const RunTimes& run_times)
      : policy_(policy), shares_(shares), run_times_(run_times) {}

  /// What the waiter points to must last until it is removed.
  void add(Waiter waiter, Duration now);
  /// For a change that keeps the waiter's turn, and keeps it in the same one of the three queues.
  void update(Waiter waiter);
  void remove(JobId id, bool started, Duration now);
  /// Indexes the waiters anew if the order or the GPUs have changed. `decide` does that too.
  void adapt(const std::vector<PoolGpu>& gpus);
  [[nodiscard]] const WaitQueue::Entry* find(JobId id) const;
  [[nodiscard]] size_t size() const {
    return queue_.size() + cpu_queue_.size() + filler_queue_.size();
  }
  /// The waiters for GPUs that are not preemptible.
  [[nodiscard]] const WaitQueue& queue() const { return queue_; }

  /// A suspended waiter keeps its place and is skipped.
  void set_suspended(JobId id, bool suspended);
  /// Suspends a waiter whose caller is due back. No later job is promised its place meanwhile.
  void set_away(JobId id);
  void set_background_paused(bool paused) { background_paused_ = paused; }
  /// The most GPUs that a user may hold at once.
  void set_cap(UserId uid, std::optional<int> gpus);
  [[nodiscard]] std::optional<int> cap_of(UserId uid) const;

  /// The waiter that has a promise, or 0, for keeping it across a restart.
  [[nodiscard]] JobId promised() const { return memory_.front.empty() ? 0 : memory_.front.back(); }
  void restore_promise(JobId id) { memory_.front = {memory_.kept_for = id}; }
  /// The latest waiter that GPUs were kept for, if it is still in the queue; or 0.
  [[nodiscard]] JobId kept_for() const { return memory_.kept_for; }

  /// The waiters stay in the queue until they are removed.
  Decisions decide(const Pool& pool, Duration now);
  /// What `decide` would say, with an estimate for up to `most` waiters, and for `also` wherever
  /// they stand. It makes no promise and changes nothing. The queue must have been adapted to the
  /// pool, as `decide` does.
  [[nodiscard]] Review review(const Pool& pool, Duration now, size_t most,
                              const std::vector<JobId>& also = {}) const;

  /// How much later a running job or a booking may end without breaking a promise or running into
  /// a booking, and whose that is.
  [[nodiscard]] std::pair<Duration, JobId> leeway(Pool pool, JobId id, Duration now) const;
  /// Looks for GPUs for a new booking. `wanted` has every member filled in except `gpus`.
  [[nodiscard]] BookingOffer offer(Pool pool, Booking wanted, Duration now) const;

 private:
  class Pass;

  /// GPUs that are kept for a waiter although no time limit tells when it will fit. They idle only
  /// for a while, which grows each time that the waiter has failed to start by its end.
  struct Earmark {
    int failures = 0;
    std::optional<Duration> ends;
    /// Jobs with no limit that started before then have outlasted an earmark, for a waiter of this
    /// share.
    Duration long_running_before = -kNever;
    Bytes share = 0;
  };

  /// All that one pass hands on to the next.
  struct Memory {
    std::map<Kind, Earmark> earmarks;
    /// The waiters whose turn had come: those that were to start, and last the one with a promise.
    std::vector<JobId> front;
    JobId kept_for = 0;
    /// A job with no GPU whose turn has come. It goes before the jobs with GPUs.
    JobId cpu_front = 0;
    JobId starting_on_host = 0;  ///< The last job that was to start with GPUs and some of the host.
    /// These keep their GPUs until they start, so that no filler is preempted in vain.
    std::vector<Start> delayed;
  };

  WaitQueue& queue_of(const Waiter& waiter) {
    if (waiter.preemptible) return filler_queue_;
    return waiter.request->count == 0 ? cpu_queue_ : queue_;
  }
  [[nodiscard]] Pass make_pass(const Pool& pool, Duration now) const;
  [[nodiscard]] double arrivals_per_ms(Duration now) const;
  [[nodiscard]] bool keeps_promise(const Decisions& before, const Pool& changed,
                                   Duration now) const;

  const Policy& policy_;
  const FairShare& shares_;
  const RunTimes& run_times_;
  WaitQueue queue_;
  WaitQueue cpu_queue_;  ///< Of the jobs that need no GPU.
  WaitQueue filler_queue_;
  std::set<JobId> suspended_;
  std::set<JobId> away_;
  bool background_paused_ = false;
  std::map<UserId, int> caps_;
  Memory memory_;
  std::deque<Duration> arrivals_;  ///< Of the latest jobs and sweeps.
  JobId last_sweep_ = 0;
};

}  // namespace gl
