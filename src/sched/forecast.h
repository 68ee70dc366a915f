#pragma once

#include "sched/wait_queue.h"

namespace gl {

/// Estimates starts by laying the waiters, in their order, on the GPUs that come free first.
/// Each job is taken to use its whole limit. With none, one that runs is taken to need as long
/// again, and one that waits as long as such jobs usually do.
class Forecast {
 public:
  Forecast(const Pool& pool, Duration now, Duration usual_run, const std::map<UserId, int>& caps);

  void add_start(const WaitQueue::Entry& entry, const std::vector<size_t>& gpus);
  /// Nothing if no end of a job would let it start.
  std::optional<Duration> add(const WaitQueue::Entry& entry);
  /// The GPUs that the last job to get a start was laid on.
  [[nodiscard]] const std::vector<size_t>& chosen() const { return chosen_; }

 private:
  /// Amounts that are held, by when they come back.
  using Loans = std::multimap<Duration, uint64_t>;

  struct Timeline {
    Bytes capacity = 0;
    bool usable = false;
    Duration from{};  ///< The latest start on it.
    Loans loans;
    /// Where it idles before a wide job, and a short one could go.
    Duration gap_from{};
    Duration gap_to{};
  };

  [[nodiscard]] Duration length_of(const WaitQueue::Entry& entry) const;
  void hold(UserId uid, const std::vector<size_t>& gpus, Bytes share, Duration from, Duration to);
  std::optional<Duration> fill_gap(const Need& need, Duration length, Duration earliest);

  Duration now_;
  Duration usual_run_;
  const std::map<UserId, int>& caps_;
  Bytes largest_ = 0;
  std::vector<Timeline> gpus_;
  std::map<UserId, Loans> capped_;
  std::vector<std::pair<Duration, size_t>> ready_;  ///< Scratch space, as the queue can be long.
  std::vector<size_t> chosen_;
};

}  // namespace gl
