#include "daemon/jobs/process_owners.h"
#include "daemon/requests/requests.h"
#include "os/container.h"
#include "os/files.h"
#include "os/process_tree.h"

namespace gl::daemon {
namespace {

/// The pids come from the kernel, but may have been reused since, so each owner is checked too.
Result<> identify_processes(const Call& call, Job& job) {
  if (auto able = check_kernel(); !able) return able;
  const os::Credentials& peer = call.client->peer();
  if (peer.pid == 0) {
    return fail(Code::kDevicesHidden,
                "the daemon cannot see this process, which is outside its pid namespace; run the "
                "daemon on the host");
  }
  // Opened first: if a pid changes hands during the checks, these are of a process that has exited.
  const std::array pidfds{os::open_pidfd(peer.pid), os::open_pidfd(call.writer)};
  if (!pidfds[0]) return os::cannot("watch", "the calling process");
  const auto supervisor = os::inspect_process(peer.pid);
  const auto process = os::inspect_process(call.writer);
  if (!pidfds[1] || !supervisor || !process || process->parent != peer.pid ||
      os::user_of(peer.pid) != peer.uid || os::user_of(call.writer) != peer.uid ||
      os::has_exited(pidfds[0]) || os::has_exited(pidfds[1])) {
    return fail(Code::kDenied,
                "a run request must be written by a child of the process that connected, as the "
                "same user; see docs/developers/protocol.md");
  }
  job.attempt.edit().supervisor = supervisor->id;
  job.attempt.edit().process = process->id;
  return {};
}

/// A supervisor that got no answer before the daemon restarted asks again, with a new child. This
/// drops its earlier request.
Result<> drop_unheard_request(const Leasing& with, const Job& draft) {
  for (const auto& [id, earlier] : with.table.with_clients()) {
    const Attempt& attempt = *earlier->attempt;
    if (attempt.supervisor != draft.attempt->supervisor || attempt.exit_code) continue;
    if (os::is_alive(attempt.process))
      return fail(Code::kBadRequest, "this process already supervises job {}", id);
    with.engine.send(id, event::Superseded{});
    break;
  }
  return {};
}

/// The job whose GPUs it takes: the reservation that it names, or else the job around it.
Result<const Job*> choose_parent(const Leasing& with, const Call& call, const Job* around,
                                 JobId named) {
  if (named == 0) return around;
  for (const Job* outer = around; outer != nullptr; outer = with.table.find(outer->parent)) {
    if (outer->id == named) return around;
  }
  if (around != nullptr)
    return fail(Code::kUsage, "--in {} cannot be used inside job {}; run it from outside", named,
                around->id);
  auto reservation = with.admission.find_reservation(named, call.uid());
  if (reservation && (*reservation)->is_queued())
    return fail(Code::kBusy, "reservation {} has no GPUs yet; add --wait", named);
  return reservation;
}

/// The job that keeps a place under this key, or null.
Result<const Job*> find_kept_place(const Leasing& with, const Job& draft) {
  if (draft.spec->key.empty()) return nullptr;
  const JobTable::Index& jobs = with.table.with_clients();
  const auto same = std::find_if(jobs.begin(), jobs.end(), [&](const auto& entry) {
    const Job& job = *entry.second;
    return job.uid == draft.uid && job.spec->agent == draft.spec->agent &&
           job.spec->key == draft.spec->key && job.phase() == Phase::kCommand &&
           (job.parent == draft.parent || !job.is<Away>());
  });
  if (same == jobs.end()) return nullptr;
  const Job& job = *same->second;
  if (job.is<Away>()) return &job;
  if (job.is_queued() && job.attempt->is_supervised && !os::is_alive(job.attempt->supervisor)) {
    // The job's caller has just died, and the loop has not yet handled that.
    with.engine.send(job.id, event::SupervisorGone{});
    return find_kept_place(with, draft);
  }
  return fail(Code::kBusy, "job {} is {} with --key {} already; wait for it, or use another key",
              job.id, name_of(job.state()), quoted_value(job.spec->key));
}

Result<> admit_run(const Leasing& with, const Call& call, const protocol::RunRequest& request) {
  Job draft = draft_from(request.job, JobKind::kForeground, call.uid());
  draft.status = Arriving{.waits = request.wait};
  draft.spec.edit().command = request.job.spec.command.substr(0, kLongestCommandText);
  if (!request.wait) draft.spec.edit().key.clear();
  if (auto identified = identify_processes(call, draft); !identified) return identified;
  if (auto dropped = drop_unheard_request(with, draft); !dropped) return dropped;

  const CgroupLocation location = with.cgroups.locate(draft.attempt->process.pid);
  const Job* around =
      ProcessOwners(with.table, with.processes).enclosing_job(call.pid(), location.inside);
  const auto parent = choose_parent(with, call, around, request.inside);
  if (!parent) return pass_on(parent);
  if (*parent != nullptr) draft.parent = (*parent)->id;
  // A copy, as what follows may send events, and no pointer to a job outlasts those.
  const std::optional<Job> outer = around != nullptr ? std::optional(*around) : std::nullopt;

  const auto kept = find_kept_place(with, draft);
  if (!kept) return pass_on(kept);
  auto job =
      with.admission.complete(call, std::move(draft), request.wait && *kept == nullptr ? 1 : 0);
  if (!job) return pass_on(job);
  if (*kept != nullptr) job->id = (*kept)->id;

  // The client's word alone would let anyone leave the fence out by setting a variable.
  const bool in_place = request.in_place && os::descends_from_scheduler(call.pid());
  const bool gets_cgroup = outer ? !outer->attempt->cgroup.empty() && with.cgroups.available()
                                 : location.movable && !in_place;
  if (gets_cgroup)
    job->attempt.edit().cgroup =
        with.cgroups.folder_for(*job, outer ? &*outer : nullptr, location.folder);
  job->attempt.edit().mark = os::new_mark();
  with.engine.arrive(std::move(*job),
                     std::make_shared<SupervisorClient>(*call.client, request.updates),
                     outer ? "" : location.folder);
  // Its answers are events, and meanwhile it may withdraw.
  call.client->resume();
  return {};
}

}  // namespace

Result<> handle(const Leasing& with, const Call& call, const protocol::RunRequest& request) {
  with.admission.when_ready(call, 1,
                            [&with, call, request] { return admit_run(with, call, request); });
  return {};
}

}  // namespace gl::daemon
