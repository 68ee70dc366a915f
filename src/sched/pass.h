// The inside of the scheduler, for the files that implement it. pass.cc starts ordinary jobs, and
// pass_keep.cc keeps GPUs for those that do not fit. pass_cpu.cc, pass_bookings.cc and
// pass_filler.cc have the jobs with no GPU, bookings and filler. pass_review.cc explains each wait.
#pragma once

#include "sched/filler.h"
#include "sched/keeping.h"
#include "sched/scheduler.h"

namespace gl {

/// One look at the queue, in three steps: start waiters in their order until one does not fit, keep
/// GPUs for that one, and backfill what idles meanwhile with later waiters that cannot delay it.
/// Jobs that need no GPU follow in the same three steps, and filler gets what is left.
///
/// For example, it is 12:00 on four GPUs. Job 1 has GPUs 0 and 1 until its limit at 15:00. These
/// wait, in this order:
///
///     job 2   1 GPU    1 hour
///     job 3   4 GPUs   8 hours
///     job 4   1 GPU    5 hours
///     job 5   1 GPU    2 hours
///
/// 1. `find_next` gives job 2, which fits, and `try_start` puts it on GPU 2 until 13:00. Then it
///    gives job 3, which does not fit, so job 3 is the first waiter.
/// 2. `keep_for` finds that four GPUs are free by 15:00 at the latest. That is job 3's promise, and
///    all four are kept for it from then on.
/// 3. `find_backfill` passes over job 4, which would still be on GPU 3 at 15:00, and gives job 5,
///    which is gone by 14:00. Job 5 starts on GPU 3.
///
/// If job 1 had been given no --time, GPU 3 would be kept for job 3 only if `time_worth_keeping`
/// said so. If it had no limit at all, GPU 3 would be earmarked for job 3 for a minute, and go to
/// job 4 if job 1 were still there after that.
class Scheduler::Pass {
 public:
  /// The constructor makes all the decisions.
  Pass(const Scheduler& scheduler, Memory memory, const Pool& pool, Duration now);

  [[nodiscard]] const Decisions& decisions() const { return decisions_; }
  /// With the jobs that it starts, and the GPUs that it keeps.
  [[nodiscard]] const Timeline& timeline() const { return timeline_; }
  [[nodiscard]] const std::vector<Booking>& bookings() const { return bookings_; }
  [[nodiscard]] const std::vector<Timeline::Claim>& after_bookings() const {
    return after_bookings_;
  }
  /// Gives the jobs that wait for filler to leave any GPUs that no other job has taken.
  void move_to_free_gpus(std::vector<Start>& delayed);
  Memory take_memory() { return std::move(memory_); }
  [[nodiscard]] Review review(size_t most, const std::vector<JobId>& also) const;

 private:
  using Entry = WaitQueue::Entry;
  /// Waiters of a kind that have this length, or more, are not looked at again.
  using Cutoffs = std::map<const Kind*, Duration>;
  static bool is_cut_off(const Cutoffs& cutoffs, const Kind& kind, Duration length);

  /// Starts and stops take their time, so a job is late only when it is this late.
  static constexpr Duration kSlack = std::chrono::seconds(5);

  // pass.cc
  [[nodiscard]] bool is_skipped(JobId id) const;
  /// Whether its turn had come in an earlier pass; see `Memory::front`.
  [[nodiscard]] bool was_in_front(JobId id) const;
  [[nodiscard]] bool is_paused(const Kind& kind) const {
    return kind.background && scheduler_.background_paused_;
  }
  [[nodiscard]] Weight weight(const Entry& entry) const;
  void count_holder(const Lease& lease);
  /// The longest that filler or a staggered start can delay a job that has been given its GPUs.
  [[nodiscard]] Duration longest_delay() const {
    return std::max(policy_.preempt_grace, policy_.stagger.value_or(Duration()));
  }
  void review_by(Duration moment) { decisions_.review_at = std::min(decisions_.review_at, moment); }
  [[nodiscard]] Duration within_cap_at(const Entry& entry) const;
  [[nodiscard]] Weight allowance(UserId uid, Duration length) const;
  template <typename Test>
  [[nodiscard]] WaitQueue::Filter filter_for(UserId uid, Test test) const;
  [[nodiscard]] const Entry* find(const Ordering::FilterFor& filters) const;
  [[nodiscard]] const Entry* find_next() const;
  [[nodiscard]] const Entry* find_backfill(const Cutoffs& misfits) const;
  [[nodiscard]] Need need_in_turn(const Entry& entry) const;
  void take_turns();
  void backfill();
  void resume_delayed();
  bool try_start(const Entry& entry, const Need& need);
  [[nodiscard]] Duration staggered(const std::vector<size_t>& gpus) const;
  [[nodiscard]] Start start_on(const Entry& entry, std::vector<size_t> gpus) const;

  // pass_keep.cc
  void review_earmarks();
  [[nodiscard]] bool is_outlasted(const Kind& kind, Bytes share) const;
  [[nodiscard]] bool rests_on_defaults(const Need& need) const;
  [[nodiscard]] bool is_delayed_by_booking(const Need& need, Duration from, Duration start) const;
  [[nodiscard]] size_t rivals_of(const Entry& entry, const Need& need) const;
  [[nodiscard]] bool may_promise(const Entry& entry, bool is_firm) const;
  void keep_for(const Entry& entry, const Need& need);
  void claim(const Entry& entry, Timeline::Claim kept);
  [[nodiscard]] Duration end_of_earmark(const Entry& entry);
  void earmark(const Entry& entry, const Need& need);
  void remember_front(bool has_first);

  // pass_cpu.cc
  [[nodiscard]] bool is_worth_keeping_host_for(const Kind& kind) const;
  void take_cpu_turn(const Entry& entry);
  void serve_cpu_front();
  void serve_cpu_queue();
  void preempt_neighbours(const Timeline::Claim& claim);

  // pass_bookings.cc
  [[nodiscard]] GpuSet overrun_gpus(const Booking& booking) const;
  void lay_bookings();
  void start_bookings();

  // pass_filler.cc
  [[nodiscard]] HostAmount host_for_filler() const;
  Duration clear_ahead(JobId waiter, const Need& need, Timeline::Claim& claim);
  void start_filler();

  // pass_review.cc
  [[nodiscard]] WaitEstimate estimate_for(const Entry& entry) const;
  bool find_host_blocker(const Need& need, WaitEstimate& estimate) const;
  bool find_blocker(const Need& need, WaitEstimate& estimate) const;

  const Scheduler& scheduler_;
  const Policy& policy_;
  Memory memory_;  ///< A copy, which only `Scheduler::decide` keeps.
  const Pool& pool_;
  Duration now_;
  Timeline timeline_;
  Filler filler_;
  Ordering ordering_;
  Ordering cpu_ordering_;
  Ordering filler_ordering_;
  Decisions decisions_;
  std::vector<Booking> bookings_;

  Leases leases_;  ///< Of the ordinary jobs that run, and of those that this pass starts.
  std::deque<Lease> new_leases_;
  std::set<JobId> settled_;  ///< Started, delayed, or a booking: not for the search to find.
  /// What users with a limit hold, by its end.
  std::map<UserId, std::multimap<Duration, Weight>> capped_;
  std::vector<Duration> last_shared_start_;  ///< For each GPU.

  const Entry* first_ = nullptr;
  const Entry* first_without_gpus_ = nullptr;
  bool is_first_firm_ = false;  ///< Its latest start rests on limits that users gave.
  GpuSet contested_;            ///< The GPUs that some waiter with a claim could use.
  GpuSet cleared_;              ///< A promise or a booking is about to need these.
  /// Waiters that GPUs are kept for, although no time limit tells when they will fit.
  std::set<JobId> trials_;
  /// Waiters that must follow a booking, and have their GPUs set aside from then.
  std::vector<Timeline::Claim> after_bookings_;
  Cutoffs passed_;
  std::set<const Kind*> giving_way_;
};

}  // namespace gl
