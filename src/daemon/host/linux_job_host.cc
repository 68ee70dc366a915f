#include "daemon/host/linux_job_host.h"

#include "daemon/runtime/log.h"
#include "launch/placement.h"
#include "os/host_use.h"
#include "os/process_tree.h"

namespace gl::daemon {

LinuxJobHost::LinuxJobHost(JobCgroups& cgroups, Launcher& launcher, const JobFiles& files,
                           const Gpus& gpus)
    : cgroups_(cgroups),
      launcher_(launcher),
      files_(files),
      gpus_(gpus),
      resources_(cgroups.controllers().within_limits(os::own_resources())),
      next_port_(static_cast<int>(os::new_mark() % launch::kPortCount)) {}

int LinuxJobHost::pick_port(const std::set<int>& taken) {
  for (int tries = 0; tries < launch::kPortCount; ++tries) {
    const int port = launch::kFirstPort + next_port_;
    next_port_ = (next_port_ + 1) % launch::kPortCount;
    if (!taken.contains(port) && os::is_tcp_port_free(port)) return port;
  }
  return 0;
}

Result<> LinuxJobHost::fence(const Job& job, bool only_if_missing) {
  const Attempt& attempt = *job.attempt;
  if (only_if_missing &&
      os::count_device_filters(os::Cgroup(attempt.cgroup), os::FilterScope::kOwn) != 0U)
    return {};
  return cgroups_.fence(attempt.cgroup, attempt.gpus, gpus_.gpus());
}

Result<JobHost::Launch> LinuxJobHost::launch(const Job& job, const Identity& identity,
                                             Callback on_hang_up) {
  Launch launched{.mark = os::new_mark()};
  if (cgroups_.available()) {
    auto folder = cgroups_.create_for(job);
    if (!folder) return fail(Code::kBusy, "{}", folder.error().message);
    launched.cgroup = std::move(*folder);
    launched.fenced = can_fence();
    cgroups_.controllers().cap(job, launched.cgroup);
  }
  const auto fenced = launched.fenced
                          ? cgroups_.fence(launched.cgroup, job.attempt->gpus, gpus_.gpus())
                          : Result<>();
  const auto connection = fenced ? launcher_.launch(job, launched.cgroup, identity)
                                 : fail(Code::kBusy, "{}", fenced.error().message);
  if (!connection) {
    if (!launched.cgroup.empty()) cgroups_.discard(launched.cgroup);
    return pass_on(connection);
  }
  (*connection)->when_closed(std::move(on_hang_up));
  launched.client = std::make_shared<SupervisorClient>(**connection);
  return launched;
}

void LinuxJobHost::dismantle(const Job& job, bool left_helpers) {
  const Attempt& attempt = *job.attempt;
  if (attempt.fenced && left_helpers) {
    if (const auto shut = cgroups_.fence(attempt.cgroup, {}, gpus_.gpus()); !shut)
      log("the helpers of job {} can still open its GPUs: {}", job.id, shut.error().message);
  }
  if (job.spec->script.interactive) files_.remove_terminal(job.id);
  if (!attempt.cgroup.empty()) cgroups_.discard(attempt.cgroup);
}

}  // namespace gl::daemon
