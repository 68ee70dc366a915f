#pragma once

#include <functional>

#include "sched/timeline.h"

namespace gl {

/// The preemptible jobs that are on a pool's GPUs, and which of them to preempt for a waiter.
class Filler {
 public:
  /// One way to make room for a waiter: the GPUs that are clear by some moment if certain filler
  /// leaves.
  struct Way {
    GpuSet gpus;
    Duration by{};
    std::vector<JobId> leaving;  ///< The filler that has to leave.
    HostAmount host;             ///< What the filler that stays has booked.
  };
  /// Whether the waiter could start with these GPUs.
  using Suffices = std::function<bool(const Way&)>;

  Filler(const Pool& pool, Duration now, Duration grace);

  [[nodiscard]] bool empty() const { return jobs_.empty(); }
  void add(JobId id, const GpuSet& gpus, Bytes share, const HostAmount& host);
  /// What all filler together has booked of the host.
  [[nodiscard]] HostAmount host() const;
  /// Notes that the job is being preempted. Returns false if it was ending already.
  bool preempt(JobId id);

  /// The GPUs where no filler is in the way of this share, beside what the timeline has now.
  [[nodiscard]] GpuSet clear_for(Bytes share, const Timeline& timeline) const;
  /// The same, once the jobs that are ending have gone.
  [[nodiscard]] GpuSet soon_clear_for(Bytes share, const Timeline& timeline) const;
  /// The way that preempts the fewest jobs and, of those, loses the least work. Jobs that are
  /// ending anyway come first.
  [[nodiscard]] std::optional<Way> make_way(Bytes share, const Timeline& timeline,
                                            const Suffices& suffices) const;
  /// Those of the way's jobs that are on these GPUs, or have some of what `host` asks for.
  [[nodiscard]] std::vector<JobId> leaving_from(const Way& way, const GpuSet& gpus,
                                                const HostAmount& host = {}) const;

 private:
  struct Job {
    JobId id = 0;
    GpuSet gpus;
    Bytes share = 0;
    HostAmount host;
    double work = 0;  ///< GPU time since its start, all of which it may lose.
    std::optional<Duration> gone_by;
  };
  using Selection = std::vector<bool>;

  [[nodiscard]] Way way_without(const Selection& gone, Bytes share, const Timeline& timeline) const;
  [[nodiscard]] std::optional<Selection> fewest(
      Selection gone, const std::function<bool(const Selection&)>& suffices) const;

  size_t gpu_count_;
  Duration now_;
  Duration grace_;
  std::vector<Job> jobs_;  ///< With the least work first.
};

}  // namespace gl
