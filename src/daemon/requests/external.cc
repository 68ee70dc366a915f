// Leases for another scheduler's jobs.

#include "daemon/jobs/grant.h"
#include "daemon/jobs/supervisor_check.h"
#include "daemon/requests/requests.h"
#include "os/identity.h"

namespace gl::daemon {
namespace {

constexpr size_t kMostExternalTasks = 1024;

const Job* find_lease(const JobTable& table, const protocol::ExternalRequest& request) {
  for (const auto& [id, job] : table.leased()) {
    if (job->kind == JobKind::kExternal && job->uid == request.uid &&
        job->spec->name == request.name && job->is_at_work())
      return job;
  }
  return nullptr;
}

/// Anyone but root speaks for themselves alone, from inside the job.
Result<ExternalTask> identify_task(const Call& call, const protocol::ExternalRequest& request) {
  const os::Credentials& peer = call.client->peer();
  const auto keeper = os::inspect_process(request.keeper);
  if (peer.uid == 0 && call.container().empty()) {
    if (!keeper && !request.folder.starts_with('/'))
      return fail(Code::kUsage, "an external lease needs a keeper or a folder");
    return keeper ? ExternalTask{request.group, keeper->id}
                  : ExternalTask{request.group, {}, request.folder};
  }
  auto ancestor = os::inspect_process(peer.pid);
  while (ancestor && ancestor->id.pid != request.keeper)
    ancestor = os::inspect_process(ancestor->parent);
  const auto groups = os::groups_of_peer(call.client->fd());
  if (request.uid != peer.uid || !ancestor || ancestor->name != "sge_shepherd" ||
      os::real_user_of(request.keeper) != 0U ||
      std::count(groups.begin(), groups.end(), request.group) == 0)
    return fail(Code::kDenied,
                "this must come from root, or from inside the Grid Engine job itself");
  return ExternalTask{request.group, ancestor->id};
}

std::string external_reply(const protocol::Granted& grant) { return protocol::encode_event(grant); }

Result<> join_lease(const Leasing& with, const Call& call, const Job& lease,
                    const ExternalTask& task) {
  std::vector<ExternalTask> tasks = lease.attempt->external_tasks;
  if (tasks.size() >= kMostExternalTasks) {
    return fail(Code::kLimit, "{} has {} tasks on this node, the most allowed", lease.spec->name,
                kMostExternalTasks);
  }
  if (std::count(tasks.begin(), tasks.end(), task) == 0) tasks.push_back(task);
  const protocol::Granted grant = grant_for(lease, with.gpus, call.config);
  with.engine.send(lease.id, event::ExternalTasksChanged{tasks});
  if (const auto& error = with.journal.last_error()) return Failure(*error);
  call.client->reply(external_reply(grant));
  return {};
}

Result<> admit_external(const Leasing& with, const Call& call,
                        const protocol::ExternalRequest& request) {
  const auto task = identify_task(call, request);
  if (!task) return pass_on(task);
  drop_departed_tasks(with.table, with.engine);
  const Job* lease = find_lease(with.table, request);
  if (request.release) {
    if (lease != nullptr) with.engine.stop(lease->id, StopCause::kFinished, "its job has ended");
    call.client->reply(external_reply({}));
    return {};
  }
  if (lease != nullptr) return join_lease(with, call, *lease, *task);

  const Spec spec{
      .gpus = {.count = request.count}, .name = request.name, .command = "(a job of Grid Engine)"};
  Job draft = draft_from({spec}, JobKind::kExternal, request.uid);
  draft.status = Arriving{.waits = false};
  draft.attempt.edit().external_tasks = {*task};
  auto job = with.admission.complete(call, std::move(draft), 0);
  if (!job) return pass_on(job);
  with.engine.arrive(std::move(*job), std::make_shared<ReplyClient>(*call.client, external_reply,
                                                                    ReplyClient::kLeaveOpen));
  return {};
}

}  // namespace

Result<> handle(const Leasing& with, const Call& call, const protocol::ExternalRequest& request) {
  with.admission.when_ready(call, request.release ? 0 : 1,
                            [&with, call, request] { return admit_external(with, call, request); });
  return {};
}

}  // namespace gl::daemon
