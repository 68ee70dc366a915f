#pragma once

#include "daemon/host/processes.h"
#include "daemon/jobs/job_table.h"

namespace gl::daemon {

/// Tells which job a process is part of.
class ProcessOwners {
 public:
  ProcessOwners(const JobTable& table, const Processes& processes)
      : table_(table), processes_(processes) {}

  /// The innermost running job around a process, or null. `cgroups` are the jobs whose cgroups the
  /// process is in.
  [[nodiscard]] const Job* enclosing_job(int pid, const std::vector<JobId>& cgroups) const;
  /// The same, and also for a process that has left its job's cgroup.
  [[nodiscard]] const Job* job_of(int pid) const;

 private:
  [[nodiscard]] const Job* enclosing_marked_job(int pid) const;

  const JobTable& table_;
  const Processes& processes_;
};

}  // namespace gl::daemon
