#include <csignal>

#include "daemon/requests/bulk_change.h"
#include "daemon/runtime/log.h"

namespace gl::daemon {

Result<> handle(const Changing& with, const Call& call, const protocol::SignalRequest& request) {
  if (request.signal < 1 || request.signal > SIGRTMAX)
    return fail(Code::kUsage, "there is no signal {}", request.signal);
  const auto check = [](const Job& job) -> Result<> {
    if (job.rules().has_command || job.is_sweep()) return check_running(job);
    return fail(Code::kUsage, "job {0} has no processes to signal; 'gpuq kill {0}' ends it",
                job.id);
  };
  const auto send = [&with, caller = call.uid(), signal = request.signal,
                     target = request.target](const Job& job) -> Result<> {
    if (!job.has_lease()) return {};
    log("uid {} sends signal {} to job {}", caller, signal, job.id);
    // A job that no Slurm look-alike has made has no tasks, so its programs stand for them.
    const bool lacks_tasks = target == SignalTarget::kTasks && job.spec->slurm_labels.empty();
    with.engine.send(
        job.id, event::SignalRequested{signal, lacks_tasks ? SignalTarget::kPrograms : target});
    return {};
  };
  return change_each(with, call, {request.jobs, request.any_user, check, send});
}

}  // namespace gl::daemon
