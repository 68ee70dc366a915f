#pragma once

#include "daemon/host/gpus.h"
#include "daemon/host/job_cgroups.h"
#include "daemon/host/job_host.h"
#include "daemon/host/launcher.h"

namespace gl::daemon {

class LinuxJobHost final : public JobHost {
 public:
  LinuxJobHost(JobCgroups& cgroups, Launcher& launcher, const JobFiles& files, const Gpus& gpus);

  [[nodiscard]] const HostResources& resources() const override { return resources_; }
  int pick_port(const std::set<int>& taken) override;
  void place(const Job& job, const std::string& callers_cgroup,
             std::function<void(const Result<>&)> done) override {
    cgroups_.place(job, callers_cgroup, std::move(done));
  }
  [[nodiscard]] bool can_fence() const override { return cgroups_.can_fence(gpus_.gpus()); }
  Result<> fence(const Job& job, bool only_if_missing) override;
  void cap(const Job& job) override { cgroups_.controllers().cap(job, job.attempt->cgroup); }
  Result<Launch> launch(const Job& job, const Identity& identity, Callback on_hang_up) override;
  void dismantle(const Job& job, bool left_helpers) override;

 private:
  JobCgroups& cgroups_;
  Launcher& launcher_;
  const JobFiles& files_;
  const Gpus& gpus_;
  HostResources resources_;
  int next_port_;
};

}  // namespace gl::daemon
