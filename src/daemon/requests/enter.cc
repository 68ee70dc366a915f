#include "daemon/jobs/grant.h"
#include "daemon/jobs/process_owners.h"
#include "daemon/requests/requests.h"
#include "os/identity.h"

namespace gl::daemon {
namespace {

Result<const Job*> find_open_job(const Leasing& with, const Call& call, JobId id) {
  const auto job = with.journal.recall(id);
  if (!job) return pass_on(job);
  if (job->uid != call.uid())
    return fail(Code::kDenied, "job {} belongs to {}, and only they can enter it", id,
                with.users.name(job->uid));
  if (job->is_sweep())
    return fail(Code::kUsage, "{0} is a sweep; name a task that runs, from 'gpuq status {0}'", id);
  if (job->has_ended() || job->is_ending())
    return fail(Code::kUsage, "job {0} has ended; 'gpuq show {0}' says how", id);
  if (!job->rules().has_command) {
    return fail(
        Code::kUsage, "job {} has no processes to join{}", id,
        job->kind == JobKind::kReservation ? formatted("; use 'gpuq shell --in {}'", id) : "");
  }
  if (!job->is<Running, Lingering>())
    return fail(Code::kBusy, "job {0} is not running; 'gpuq why {0}' says more", id);
  return with.table.find(id);
}

/// The job may have ended during the move, and then nothing must start in its cgroup.
Result<> let_in(const Leasing& with, const Call& call, JobId id, int attempt) {
  const auto job = find_open_job(with, call, id);
  if (!job) return pass_on(job);
  if ((*job)->attempt->number != attempt)
    return fail(Code::kBusy, "job {} has just begun another attempt; try again", id);
  call.client->reply(protocol::encode_event(grant_for(**job, with.gpus, call.config)));
  return {};
}

}  // namespace

Result<> handle(const Leasing& with, const Call& call, const protocol::EnterRequest& request) {
  const auto found = find_open_job(with, call, request.job);
  if (!found) return pass_on(found);
  const Job& job = **found;
  const os::Fd pidfd = os::peer_pidfd(call.client->fd());
  const auto caller = os::inspect_process(call.pid());
  const CgroupLocation location = with.cgroups.locate(call.pid());
  const Job* around =
      ProcessOwners(with.table, with.processes).enclosing_job(call.pid(), location.inside);
  // If the caller is still alive, its pid was not reused while it was being read.
  if (!caller || !pidfd || os::has_exited(pidfd) || call.writer != call.pid())
    return fail(Code::kDenied, "the daemon cannot see this process; run it on the host");
  if (around != nullptr && around != &job && around->id != job.parent)
    return fail(Code::kUsage, "this is inside job {} already; run it from outside", around->id);
  const int attempt = job.attempt->number;
  if (job.attempt->cgroup.empty() || around == &job) return let_in(with, call, job.id, attempt);
  if (!location.movable && around == nullptr) {
    return fail(Code::kDenied,
                "this process is in a container or another scheduler's job, and cannot be moved to "
                "job {}; run it from a login shell",
                job.id);
  }
  call.client->defer();
  with.cgroups.move(caller->id, job.attempt->cgroup,
                    [&with, call, id = job.id, attempt](const Result<>& moved) {
                      call.refuse_if_failed(moved ? let_in(with, call, id, attempt) : moved);
                    });
  return {};
}

}  // namespace gl::daemon
