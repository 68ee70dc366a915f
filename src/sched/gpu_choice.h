#pragma once

#include <span>

#include "sched/pool.h"

namespace gl {

struct GpuOffer {
  std::span<const PoolGpu> gpus;
  std::span<const Bytes> room;
  GpuSet open;    ///< To choose from.
  GpuSet empty;   ///< Nobody is on these.
  GpuSet booked;  ///< A booking is to come on these, so only some jobs can use them.
  GpuSet costly;
  /// How many of `costly` may be chosen. Those GPUs are kept for an earlier waiter.
  size_t most_costly = 0;
};

/// The best `count` of the open GPUs, in the pool's order. docs/users/scheduling.md says what is
/// best.
std::vector<size_t> choose_gpus(const GpuOffer& offer, size_t count);

}  // namespace gl
