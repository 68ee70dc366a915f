#pragma once

#include "daemon/containment.h"
#include "daemon/ledger.h"
#include "daemon/monitor.h"

namespace gl::daemon {

/// Tells which job a process is part of.
class Tenants {
 public:
  Tenants(Ledger& ledger, const Monitor& monitor, const JobCgroups& containment)
      : ledger_(ledger), monitor_(monitor), containment_(containment) {}

  /// The innermost running job around a process, or null.
  LiveJob* enclosing_job(int pid, const CgroupLocation& location);
  /// The same for a process that the driver lists, which stays its job's for as long as it does.
  LiveJob* job_on_card(int pid);
  /// Whether it is of this job, or of one inside it.
  bool belongs_to(int pid, const Job& job);
  /// What the job's processes have of one GPU.
  Bytes memory_of(const Job& job, const Gpu& gpu);
  /// What is in use by no job and no process that can be seen: that of processes which have just
  /// ended, and that of other pid namespaces, as where a container is told the host's pids.
  Bytes hidden_memory(const Gpu& gpu);
  /// How much of that was there before these jobs.
  static Bytes hidden_before(const std::vector<LiveJob*>& jobs, const Gpu& gpu);
  /// What these sharing jobs have booked and are not seen to use.
  Bytes unseen_bookings(const std::vector<LiveJob*>& sharers, const Gpu& gpu);

  /// The running jobs that have the GPU from this parent, or from the machine if that is 0.
  std::vector<LiveJob*> holders_of(const Gpu& gpu, JobId parent);

  /// After each reading.
  void forget_unlisted();

 private:
  LiveJob* enclosing_marked_job(int pid);

  Ledger& ledger_;
  const Monitor& monitor_;
  const JobCgroups& containment_;
  std::map<int, JobHandle> known_;
};

}  // namespace gl::daemon
