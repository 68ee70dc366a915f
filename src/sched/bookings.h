#pragma once

#include "sched/pool.h"

namespace gl {

/// The GPUs of a pool at one moment, as jobs are put on them, and what is kept for one waiter.
class Bookings {
 public:
  Bookings(const Pool& pool, Duration now);

  [[nodiscard]] Weight weight(size_t count, Bytes share) const {
    return weight_of(count, share, largest_);
  }
  [[nodiscard]] bool any_room() const { return roomy_.any(); }
  [[nodiscard]] bool any_room_for(const Need& need) const { return (roomy_ & need.gpus).any(); }
  /// The GPUs that it could have now, if nothing were kept.
  [[nodiscard]] GpuSet open_for(const Need& need) const;
  /// Whether it could start if all jobs ended, but for those with no limit that started before
  /// then.
  [[nodiscard]] bool within_reach(const Need& need, Duration long_running_before = -kNever) const;
  /// The latest moment at which enough GPUs come free for it.
  [[nodiscard]] Duration latest_start(const Need& need) const;
  /// When a GPU has room for this share, or is empty if that is 0.
  [[nodiscard]] Duration ready_at(size_t gpu, Bytes share) const;

  /// Keeps as many GPUs as it needs at that moment, which is its `latest_start`.
  void keep_enough(const Need& need, Duration start);
  /// Keeps every GPU that it could use, from jobs that would run past `until`.
  void keep_all(const Need& need, Duration until);

  [[nodiscard]] bool can_start(const Need& need) const;
  /// Picks and books the GPUs of a job that can start, in the pool's order.
  std::vector<size_t> book(const Need& need);

 private:
  struct Stay {
    size_t gpu = 0;
    Bytes share = 0;
    Duration started{};
    Duration due{};
  };

  void add(const Stay& stay);
  [[nodiscard]] GpuSet large_enough(const Need& need) const;
  /// Those of `open` that would be lost to the waiter that they are kept for.
  [[nodiscard]] GpuSet costly_for(const Need& need, GpuSet open) const;

  std::vector<PoolGpu> gpus_;
  Duration now_;
  Bytes largest_ = 0;
  std::vector<std::vector<Stay>> stays_;  ///< For each GPU, the earliest to end first.
  std::vector<Bytes> room_;
  GpuSet usable_;
  GpuSet empty_;
  GpuSet roomy_;  ///< Empty, or with room for some share.

  GpuSet kept_;
  Duration kept_until_{};
  size_t spare_gpus_ = 0;
  std::vector<Bytes> spare_room_;  ///< What a kept GPU will have left beside its waiter.
};

}  // namespace gl
