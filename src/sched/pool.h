// What the scheduler is told: the GPUs, the jobs that hold them, and the jobs that wait.
#pragma once

#include <bitset>
#include <string_view>
#include <vector>

#include "model/job.h"

namespace gl {

/// Positions in a pool.
using GpuSet = std::bitset<kMostGpus>;

/// An amount of GPUs, in thousandths of one.
using Weight = int64_t;
constexpr Weight kWholeGpu = 1000;

struct PoolGpu {
  const Gpu* reading = nullptr;
  GpuState state = GpuState::kUnknown;
  bool usable = false;  ///< It can be granted once its holders have gone.
  Bytes capacity = 0;   ///< What sharing jobs may book in all.
  Bytes unbooked = 0;   ///< In use beyond the bookings.
  /// It is not usable, but has only just stopped being so. Plans count on it, and nothing starts.
  bool expected_back = false;
};

struct Lease {
  JobId id = 0;
  UserId uid = 0;
  std::string_view agent;
  std::vector<size_t> gpus;
  Bytes share = 0;  ///< Booked on each GPU; 0 if they are its alone.
  Duration started{};
  Duration due = kNever;  ///< When its GPUs will be free at the latest.
};

struct Pool {
  std::vector<PoolGpu> gpus;
  std::vector<Lease> leases;
};

struct Waiter {
  JobId id = 0;
  UserId uid = 0;
  std::string_view agent;
  const GpuRequest* request = nullptr;
  Duration length = kNever;  ///< The longest that it can hold its GPUs.
  Duration since{};
  int priority = 0;
  bool promoted = false;  ///< An admin has moved it past other people's jobs.
  bool background = false;
  bool waits = true;  ///< Otherwise it starts at once or leaves, so nothing is kept for it.
};

/// A waiter, as far as the GPUs are concerned.
struct Need {
  GpuSet gpus;  ///< Those that would do.
  size_t count = 0;
  Bytes share = 0;
  Duration length = kNever;
};

/// A sharing job weighs its fraction of the largest GPU.
inline Weight weight_of(size_t count, Bytes share, Bytes largest_gpu) {
  const bool whole = share == 0 || share >= largest_gpu;
  return static_cast<Weight>(count) * (whole ? kWholeGpu : Weight(share * kWholeGpu / largest_gpu));
}

}  // namespace gl
