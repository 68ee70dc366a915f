#pragma once

#include "sched/decisions.h"
#include "sched/run_times.h"
#include "sched/timeline.h"
#include "sched/wait_queue.h"

namespace gl {

/// Estimates starts by laying the waiters on a timeline, each at the first time that it fits. A job
/// goes only where its whole limit has room, and then stays for as long as it is likely to run.
class Forecast {
 public:
  Forecast(const Pool& pool, const std::vector<Booking>& bookings, const RunTimes& run_times,
           const std::map<UserId, int>& caps, Duration now);

  [[nodiscard]] Duration length_of(const WaitQueue::Entry& entry) const;
  /// For a job that has been given these GPUs. Fills in its estimate.
  void add_start(const WaitQueue::Entry& entry, const GpuSet& gpus, Duration start,
                 WaitEstimate& estimate);
  /// The estimate gets no start if no end of a job would let it.
  void add(const WaitQueue::Entry& entry, WaitEstimate& estimate);
  /// After the ordinary waiters. Filler runs until it ends, or until one of them needs its GPUs.
  void add_running_filler();
  [[nodiscard]] const std::map<JobId, Duration>& lease_ends() const { return lease_ends_; }

 private:
  [[nodiscard]] Duration end_of(const Lease& lease) const;
  [[nodiscard]] Duration within_cap_at(UserId uid, Weight wanted) const;

  const Pool& pool_;
  const RunTimes& run_times_;
  const std::map<UserId, int>& caps_;
  Duration now_;
  Timeline timeline_;
  std::map<JobId, Duration> lease_ends_;
  /// What users with a limit hold, by its end.
  std::map<UserId, std::multimap<Duration, Weight>> capped_;
};

}  // namespace gl
