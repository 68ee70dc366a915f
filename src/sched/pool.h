// What the scheduler is told: the GPUs, the jobs that hold them, and the jobs that wait.
#pragma once

#include <bitset>
#include <string_view>
#include <tuple>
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

/// Which earlier jobs help to predict how long a job runs.
struct JobClass {
  JobId sweep = 0;
  uint64_t like = 0;  ///< The same for one user's jobs that look alike.
  bool background = false;
  bool gave_no_time = false;  ///< So any limit that it has says nothing of how long it will run.

  bool operator==(const JobClass&) const = default;
};

struct Lease {
  JobId id = 0;
  UserId uid = 0;
  std::string_view agent;
  std::vector<size_t> gpus;
  Bytes share = 0;  ///< Booked on each GPU; 0 if the job has its GPUs to itself.
  Duration started{};
  Duration due = kNever;  ///< When its GPUs will be free at the latest.
  JobClass job_class;
  bool preemptible = false;
  bool is_ending = false;
  /// Of a booking: its end without the grace period. The next booking may begin then.
  std::optional<Duration> booked_until;
  HostAmount host;
};

/// A reservation that has been given its GPUs ahead of time, and has yet to start.
struct Booking {
  JobId id = 0;
  GpuSet gpus;
  GpuSet suitable;  ///< Those that could stand in for one that fails.
  size_t count = 0;
  Bytes share = 0;
  Duration from{};
  Duration until{};
  Duration due{};  ///< With the grace period.

  /// Of a booking as a pass has laid it out: whether it has lost GPUs, and has no stand-ins.
  [[nodiscard]] bool is_short_of_gpus() const { return gpus.count() < count; }
};

struct Pool {
  std::vector<PoolGpu> gpus;
  std::vector<Lease> leases;
  std::vector<Booking> bookings;
  HostAmount host;
  /// The jobs of other queues that have booked some of `host`. They have no GPUs here.
  std::vector<Lease> neighbours;
  bool is_closed = false;  ///< Every GPU is drained, so jobs that need none wait too.
};

/// A place in the order of arrival. It sorts by job id, and a job that has gone to the back of the
/// queue sorts just after the newest job of that time.
using Turn = std::tuple<JobId, Duration, JobId>;

struct Waiter {
  JobId id = 0;
  UserId uid = 0;
  std::string_view agent;
  const GpuRequest* request = nullptr;
  Duration length = kNever;  ///< The longest that it can hold its GPUs.
  Duration since{};
  int priority = 0;
  bool promoted = false;  ///< An admin has moved it past other people's jobs.
  bool waits = true;      ///< Otherwise it starts at once or leaves, so nothing is kept for it.
  bool preemptible = false;
  bool is_short = false;  ///< It may have the GPUs that are kept for short jobs.
  JobClass job_class;
  JobId behind = 0;  ///< If it has gone to the back of the queue, the latest job at that time.
  std::optional<Duration> expected;  ///< How long it is likely to run, if its limit does not say.
  HostAmount host;

  [[nodiscard]] Turn turn() const {
    return behind == 0 ? Turn(id, -kNever, 0) : Turn(behind, since, id);
  }
};

/// A waiter, as far as the GPUs and the host are concerned.
struct Need {
  GpuSet gpus;  ///< Those that would do.
  size_t count = 0;
  Bytes share = 0;
  Duration length = kNever;
  HostAmount host;

  [[nodiscard]] Need on(const GpuSet& only) const {
    return {gpus & only, count, share, length, host};
  }
  [[nodiscard]] Need gpus_alone() const { return {gpus, count, share, length}; }
  [[nodiscard]] Need longer_by(Duration more) const {
    return {gpus, count, share, std::min(length + more, kNever), host};
  }
};

inline GpuSet set_of(const std::vector<size_t>& positions) {
  GpuSet gpus;
  for (const size_t gpu : positions) gpus[gpu] = true;
  return gpus;
}

/// Among the jobs that have no GPU, a processor weighs as a GPU does among the others.
inline Weight weight_without_gpus(const HostAmount& host) { return host.cpus * kWholeGpu; }

/// A sharing job weighs its fraction of the largest GPU.
inline Weight weight_of(size_t count, Bytes share, Bytes largest_gpu) {
  const bool whole = share == 0 || share >= largest_gpu;
  return static_cast<Weight>(count) * (whole ? kWholeGpu : Weight(share * kWholeGpu / largest_gpu));
}

}  // namespace gl
