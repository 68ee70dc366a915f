#pragma once

#include <set>

#include "daemon/net/job_client.h"
#include "model/context.h"

namespace gl::daemon {

/// Sets up what a job runs in, and takes it down again. `LinuxJobHost` is the real one.
class JobHost {
 public:
  struct Launch {
    std::string cgroup;
    bool fenced = false;
    uint64_t mark = 0;
    std::shared_ptr<JobClient> client;  ///< The supervisor will say `begin` on this.
  };

  virtual ~JobHost() = default;

  /// All that jobs could have, if none were kept for the system.
  [[nodiscard]] virtual const HostResources& resources() const = 0;

  /// A port that nothing listens on and that is not `taken`; 0 if there is none.
  virtual int pick_port(const std::set<int>& taken) = 0;

  /// Makes the job's cgroup and moves its process in. Fails with kCancelled if that has gone.
  virtual void place(const Job& job, const std::string& callers_cgroup,
                     std::function<void(const Result<>&)> done) = 0;
  [[nodiscard]] virtual bool can_fence() const = 0;
  virtual Result<> fence(const Job& job, bool only_if_missing) = 0;
  /// Has the kernel limit the job to its --cpus and --ram, where it can. `launch` does this too.
  virtual void cap(const Job& job) = 0;

  /// Orders a supervisor for a background job. Fails with kBusy if the cause is the launcher's, and
  /// not the job's. `on_hang_up` is called if the supervisor's first connection ends.
  virtual Result<Launch> launch(const Job& job, const Identity& identity, Callback on_hang_up) = 0;

  virtual void dismantle(const Job& job, bool left_helpers) = 0;
};

}  // namespace gl::daemon
