#pragma once

#include <optional>

#include "sched/ordering.h"

namespace gl {

struct Start {
  JobId id = 0;
  std::vector<size_t> gpus;  ///< Positions in the pool, in lease order.

  bool operator==(const Start&) const = default;
};

struct Decisions {
  std::vector<Start> starts;
  JobId first = 0;          ///< The waiter that GPUs are kept for, if any.
  bool keeps_gpus = false;  ///< One of them idles for it now.

  /// When that waiter starts at the latest, if time limits tell.
  std::optional<Duration> first_starts_by;
  /// If they do not, when GPUs stop being kept for it. The scheduler must be asked again then.
  std::optional<Duration> earmark_ends;

  bool operator==(const Decisions&) const = default;
};

enum class Verdict {
  kStart,
  kGpusLeased,       ///< Jobs hold GPUs that it needs.
  kBehind,           ///< Enough GPUs are free, but they are kept for the first waiter.
  kGpusUnavailable,  ///< It could not start even if every job ended.
  kOverLimit,        ///< Its owner may not hold that many more.
  kSuspended,
};

/// Why one job waits, and until when.
struct WaitEstimate {
  JobId id = 0;
  Verdict verdict = Verdict::kGpusLeased;
  int place = 0;  ///< From 1; 0 if it is further back than was looked.
  std::optional<Duration> start;
  GpuSet gpus;  ///< Where the estimate lays it.
  bool promised = false;
  /// Jobs with no limit have outlasted its earmark, so others may pass it.
  bool gives_way = false;
};

struct Review {
  Decisions decisions;
  std::vector<WaitEstimate> queue;  ///< In order.
};

/// Decides who starts, on which GPUs. It has no clock and makes no system call, so the same calls
/// give the same decisions. docs/scheduling.md has the rules.
class Scheduler {
 public:
  Scheduler(const Policy& policy, const FairShare& shares) : policy_(policy), shares_(shares) {}

  WaitQueue& queue() { return queue_; }
  [[nodiscard]] const WaitQueue& queue() const { return queue_; }
  void remove(JobId id, bool started, Duration now);
  /// A suspended waiter keeps its place and is skipped.
  void set_suspended(JobId id, bool suspended);
  /// The same for one whose caller is due back. Nobody behind it is promised its place meanwhile.
  void set_away(JobId id);
  void set_background_paused(bool paused) { background_paused_ = paused; }
  /// The most GPUs that a user may hold at once.
  void set_cap(UserId uid, std::optional<int> gpus);
  [[nodiscard]] std::optional<int> cap_of(UserId uid) const;
  /// Tells how long a job with no limit ran, which improves the estimates.
  void note_unlimited_run(Duration length) { usual_run_ += (length - usual_run_) / 4; }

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
  /// How much later a running job may end without breaking a promise, and whose that is.
  [[nodiscard]] std::pair<Duration, JobId> leeway(Pool pool, JobId running, Duration now) const;

 private:
  class Pass;

  /// GPUs that are kept although no time limit tells how long that will take.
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
    /// Those whose turn had come: any that were to start, and then any with a promise.
    std::vector<JobId> front;
    JobId kept_for = 0;
  };

  const Policy& policy_;
  const FairShare& shares_;
  WaitQueue queue_;
  std::set<JobId> suspended_;
  std::set<JobId> away_;
  bool background_paused_ = false;
  std::map<UserId, int> caps_;
  Memory memory_;
  Duration usual_run_ = std::chrono::minutes(10);
};

}  // namespace gl
