#pragma once

#include "daemon/jobs/job_table.h"
#include "daemon/runtime/config.h"
#include "sched/pool.h"

namespace gl::daemon {

/// Who has booked the host's processors and memory. A job takes each from the nearest job around it
/// that has booked some, and otherwise from the machine.
class HostInventory {
 public:
  HostInventory(const Config& config, const JobTable& table, const HostResources& machine)
      : config_(config), table_(table), machine_(machine) {}

  /// All that the jobs inside this one could have; 0 is the machine.
  [[nodiscard]] HostAmount capacity(JobId parent) const;
  /// What the job has booked of that.
  [[nodiscard]] HostAmount booked_by(const Job& job, JobId parent) const;
  /// Fills in the admin's defaults, and refuses a request that can never be met.
  Result<> resolve(Job& job, Weight gpus) const;
  /// Free processors for a job that is about to get these GPUs.
  [[nodiscard]] std::string choose_cores(const Job& job, const std::vector<const Gpu*>& gpus) const;

 private:
  /// The job that those inside `parent` take it from, or null for the machine.
  template <typename Amount>
  [[nodiscard]] const Job* source(JobId parent, Amount HostAmount::*resource) const;

  const Config& config_;
  const JobTable& table_;
  const HostResources& machine_;
};

}  // namespace gl::daemon
