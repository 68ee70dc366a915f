#pragma once

#include "daemon/host/job_cgroups.h"
#include "daemon/report/fresh_readings.h"
#include "daemon/requests/call.h"
#include "daemon/scheduling/accounts.h"
#include "daemon/scheduling/host_inventory.h"

namespace gl::daemon {

/// What every request for GPUs goes through before it becomes a job.
class Admission {
 public:
  struct Parts {
    const Clock& clock;
    const JobTable& table;
    const Gpus& gpus;
    Journal& journal;
    Accounts& accounts;
    const HostInventory& host;
    JobCgroups& cgroups;
    FreshReadings& readings;
    UserNames& users;
  };

  explicit Admission(Parts parts) : parts_(parts) {}

  /// Runs `admit` once the GPUs are known and so many ids can be had, which is nearly always at
  /// once. The client is refused with any error that it returns.
  void when_ready(const Call& call, size_t ids, std::function<Result<>()> admit);

  /// Completes a draft that has its kind, owner, request and parent: checks that the request can be
  /// met, applies the admin's limits to it as `queued` more waiting jobs, and gives it an id. A
  /// sweep also gets the ids of its tasks.
  Result<Job> complete(const Call& call, Job job, size_t queued = 1);
  /// The two halves of `complete`, for a request that has more to check in between.
  Result<> check(const Call& call, Job& job, size_t queued = 1);
  Result<Job> number(Job job);
  Result<> check_queue_limit(UserId uid, size_t queued) const;
  /// The job as it would be with the change, if that could be met.
  Result<Job> revise(const Config& config, Job job, const RequestChange& change);

  /// The reservation that a user has named with --in, if it is theirs and has not ended.
  Result<const Job*> find_reservation(JobId id, UserId uid) const;

 private:
  Result<> resolve_gpus(Job& job) const;
  /// This does not use the client, as sliced work may call it after the client has gone.
  Result<> check_request(const Config& config, Job& job, size_t queued);
  void drop_default_host(Job& job) const;

  Parts parts_;
};

/// Makes one change to many tasks, so that those that shared a spec share the new one.
class Reviser {
 public:
  Reviser(Admission& admission, const Config& config, RequestChange change)
      : admission_(admission), config_(config), change_(std::move(change)) {}

  Result<Job> revise(Job job);

 private:
  Admission& admission_;
  const Config& config_;
  RequestChange change_;
  std::optional<std::pair<Job, Job>> last_;  ///< Before and after.
};

Result<> check_names(const Spec& spec);

Job draft_from(const JobRequest& request, JobKind kind, UserId uid);

/// Fails where the kernel cannot follow a job's processes.
Result<> check_kernel();

}  // namespace gl::daemon
