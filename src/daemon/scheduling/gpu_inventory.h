#pragma once

#include "daemon/scheduling/gpu_judge.h"
#include "daemon/scheduling/host_inventory.h"
#include "daemon/scheduling/outages.h"
#include "daemon/scheduling/plan_clock.h"

namespace gl::daemon {

/// How much of the GPU sharing jobs may book in all: inside `outer`, or on the machine if it is
/// null.
Bytes bookable_memory(const Gpu& gpu, const Job* outer);

/// How much of one of its GPUs the job has. `gpu` is null if the driver no longer lists it.
Weight weight_on(const Job& job, const Gpu* gpu);

/// What state each GPU is in, from its last reading, its leases and any outage.
class GpuInventory {
 public:
  struct Parts {
    const Clock& clock;
    const PlanClock& plan_clock;
    const Config& config;
    const JobTable& table;
    const Gpus& gpus;
    const Processes& processes;
    const Outages& outages;
    const HostInventory& host;
    NameOf name_of;
  };

  explicit GpuInventory(const Parts& parts)
      : parts_(parts),
        processes_(parts.clock, parts.table, parts.processes, parts.gpus, parts.name_of),
        judge_(parts.clock, parts.config, parts.table, processes_) {}

  /// Takes in a GPU that has just been read, and fills in the verdicts on it.
  void take_in(Gpu& gpu, const std::vector<Gpu>& machine, const Job* first_waiter);
  void on_change(const JobChange& change) { processes_.on_change(change); }

  [[nodiscard]] const GpuProcesses& processes() const { return processes_; }

  /// The GPUs that a job chooses from: the machine's if `parent` is 0, or else that job's. The
  /// pool is valid until the next reading or change to a job.
  [[nodiscard]] Pool pool_of(JobId parent) const;

  /// A booking that is ahead, as the scheduler is told of it.
  [[nodiscard]] Booking booking_of(const Job& job) const;

  /// Why the GPU is out of service, and who is on it without a lease; empty if neither applies.
  [[nodiscard]] std::string reason_for(const PoolGpu& slot, bool with_outsiders = true) const;

 private:
  [[nodiscard]] Bytes unlisted_memory_on(const Gpu& gpu) const;
  [[nodiscard]] Bytes unbooked_on(const Gpu& gpu, const Jobs& sharers, bool nested) const;
  [[nodiscard]] PoolGpu slot_for(const Gpu& gpu, const Jobs& holders, const Job* outer) const;
  [[nodiscard]] bool is_all_drained() const;
  [[nodiscard]] Lease lease_of(const Job& job) const;

  Parts parts_;
  GpuProcesses processes_;
  GpuJudge judge_;
};

}  // namespace gl::daemon
