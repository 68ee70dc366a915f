#pragma once

#include "sched/host_track.h"
#include "sched/pool.h"
#include "sched/steps.h"

namespace gl {

/// How much of each GPU, and of the host, is taken at each moment from now on: by running jobs, by
/// bookings, and by the waiters that are laid on it. Starts, promises, estimates, `extend` and new
/// bookings all ask this one model. It knows nothing of filler, which gives way to all of them.
class Timeline {
 public:
  /// A job that is overdue, or that the driver has yet to let go of, is taken to need this long.
  static constexpr Duration kMoment{1};

  /// GPUs that are kept for a waiter. Which of them it gets is left open until it starts.
  struct Claim {
    JobId waiter = 0;
    GpuSet gpus;
    size_t spare = 0;  ///< How many of them it can do without.
    Bytes share = 0;
    Duration from{};
    Duration to = kNever;
    HostAmount host;
    /// The waiter still lacks GPUs, so jobs that need no GPU may take `host` meanwhile.
    bool awaits_gpus = false;

    [[nodiscard]] bool awaits_host() const { return !host.empty() && !awaits_gpus; }
  };

  /// With the pool's neighbours on it, and none of its leases.
  Timeline(const Pool& pool, Duration now);

  [[nodiscard]] Weight weight(size_t count, Bytes share) const {
    return weight_of(count, share, largest_);
  }
  /// The GPUs that are in service, or expected back.
  [[nodiscard]] const GpuSet& in_service() const { return in_service_; }

  /// With a `share` of 0 the GPUs are taken whole.
  void take(const GpuSet& gpus, Bytes share, Duration from, Duration to);
  void take(size_t gpu, Bytes share, Duration from, Duration to);
  void take_host(const HostAmount& amount, Duration from, Duration to, bool awaits_gpus = false);
  /// For a running job that ends by `due`.
  void take(const Lease& lease, Duration due);
  /// Gives up the GPU's oldest gaps before that moment, so that a long queue is quick to lay out.
  void drop_old_gaps(size_t gpu, Duration before);
  void drop_old_host_gaps(Duration before);

  /// The host as a job with that many GPUs finds it.
  [[nodiscard]] const HostTrack& host_for(size_t gpus) const {
    return gpus == 0 ? host_without_gpus_ : host_;
  }
  [[nodiscard]] bool has_host_for(const Need& need, Duration from) const {
    return host_for(need.count).free_from(need.host, need.length, from) == from;
  }
  [[nodiscard]] bool any_room() const { return roomy_.any(); }
  [[nodiscard]] bool any_room_for(const Need& need) const { return (roomy_ & need.gpus).any(); }
  /// What a sharing job could book on the GPU now.
  [[nodiscard]] Bytes room(size_t gpu) const { return room_[gpu]; }
  /// The GPUs that have room for it at this moment, whatever comes next on them.
  [[nodiscard]] GpuSet open_for(const Need& need) const;
  /// The GPUs that would do if every job ended.
  [[nodiscard]] GpuSet large_enough(const Need& need) const;
  /// The GPUs that have room for its whole length from then.
  [[nodiscard]] GpuSet free_for(const Need& need, Duration from) const;
  /// The first moment from `from` on at which the GPU has room for its whole length, or kNever.
  [[nodiscard]] Duration free_from(size_t gpu, const Need& need, Duration from) const;
  /// The same for as many GPUs as it needs, and its part of the host.
  [[nodiscard]] Duration earliest(const Need& need, Duration from) const;
  /// When the GPU next has no room for this share, or for a share of 0 is next used; or kNever.
  [[nodiscard]] Duration next_use(size_t gpu, Bytes share, Duration from) const;

  // Each GPU is in one claim at most. Only `fits` and `place` heed a claim's GPUs.
  void keep(const Claim& claim) {
    claims_.push_back(claim);
    take_host(claim.host, claim.from, claim.to, claim.awaits_gpus);
  }
  void drop_claims_but(JobId waiter) {
    std::erase_if(claims_, [waiter](const Claim& claim) { return claim.waiter != waiter; });
  }
  [[nodiscard]] const std::vector<Claim>& claims() const { return claims_; }

  /// Whether it can have its GPUs from then, and leave enough for every claim.
  [[nodiscard]] bool fits(const Need& need, Duration from) const;
  /// The best GPUs for a job that fits, in the pool's order.
  [[nodiscard]] std::vector<size_t> choose(const Need& need, Duration from) const;
  /// Puts it on these GPUs, which the claims then do without.
  void place(const Need& need, const std::vector<size_t>& gpus, Duration from);

 private:
  struct Track {
    TimeSteps<Bytes> steps;
    /// Memory in use beyond the bookings is taken to come back when the GPU's jobs have ended.
    Duration unbooked_until = kNever;
  };

  [[nodiscard]] Bytes whole(size_t gpu) const { return std::max<Bytes>(gpus_[gpu].capacity, 1); }
  [[nodiscard]] Duration earliest_gpus(const Need& need, Duration from) const;
  /// Those of `free` that the claim's waiter would lose.
  [[nodiscard]] GpuSet costly(const Claim& claim, const Need& need, Duration from,
                              GpuSet free) const;

  const std::vector<PoolGpu>& gpus_;
  Duration now_;
  Bytes largest_ = 0;
  std::vector<Track> tracks_;
  HostTrack host_;
  /// As `host_`, but without the claims of waiters that still lack GPUs.
  HostTrack host_without_gpus_;
  GpuSet in_service_;
  std::vector<Claim> claims_;

  // Of the present moment.
  std::vector<Bytes> room_;
  GpuSet empty_;
  GpuSet roomy_;        ///< Empty, or with room for some share.
  GpuSet taken_later_;  ///< Something is to start on these.
};

}  // namespace gl
