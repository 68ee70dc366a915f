#include "daemon/requests/admission.h"
#include "os/container.h"
#include "os/files.h"
#include "os/process_tree.h"

namespace gl::daemon {
namespace {

struct Pidfds {
  os::Fd supervisor;
  os::Fd process;
};

/// The pids come from the kernel, but may have been reused since, so each owner is checked too.
Result<Pidfds> identify_processes(const Call& call, Job& job) {
  if (auto able = check_kernel(); !able) return pass_on(able);
  const os::Credentials& peer = call.client.peer();
  if (peer.pid == 0) {
    return fail(Code::kDevicesHidden,
                "the daemon cannot see this process, which is outside its pid namespace; run the "
                "daemon on the host");
  }
  // Opened first: if a pid changes hands during the checks, these are of a process that has exited.
  Pidfds pidfds{os::open_pidfd(peer.pid), os::open_pidfd(call.writer)};
  if (!pidfds.supervisor) return os::cannot("watch", "the calling process");
  const auto supervisor = os::inspect_process(peer.pid);
  const auto process = os::inspect_process(call.writer);
  if (!pidfds.process || !supervisor || !process || process->parent != peer.pid ||
      os::user_of(peer.pid) != peer.uid || os::user_of(call.writer) != peer.uid) {
    return fail(Code::kDenied,
                "a run request must be written by a child of the process that connected, as the "
                "same user; see docs/protocol.md");
  }
  job.supervisor = supervisor->id;
  job.process = process->id;
  return pidfds;
}

/// A supervisor that heard nothing before a restart asks again, with a new child.
Result<> drop_unheard_request(const Call& call, const Job& job) {
  for (const JobId id : call.daemon.ledger.has_client()) {
    LiveJob& earlier = call.daemon.ledger.jobs().at(id);
    if (earlier.supervisor != job.supervisor || earlier.exit_code) continue;
    if (os::is_alive(earlier.process)) {
      return fail(Code::kBadRequest, "this process already supervises job {}", id);
    }
    // Or the new child would count as an orphan of the earlier job, and be stopped with it.
    earlier.supervisor = {};
    earlier.tracking().known_members.clear();
    earlier.client.reset();
    earlier.tracking().supervisor_exit.reset();
    call.daemon.lifecycle.stop(earlier, JobState::kCancelled, "it was asked for again");
    break;
  }
  return {};
}

/// The job whose GPUs it takes: the reservation that it names, or else the job around it.
Result<const LiveJob*> choose_parent(const Call& call, const LiveJob* around, JobId named) {
  Ledger& ledger = call.daemon.ledger;
  if (named == 0) return around;
  for (const LiveJob* outer = around; outer != nullptr; outer = ledger.find(outer->parent)) {
    if (outer->id == named) return around;
  }
  if (around != nullptr)
    return fail(Code::kUsage, "--in {} cannot be used inside job {}; run it from outside", named,
                around->id);
  const LiveJob* reservation = ledger.find(named);
  if (reservation == nullptr || reservation->kind != JobKind::kReservation ||
      reservation->phase != Phase::kCommand)
    return fail(Code::kUsage, "--in {} is no active reservation; make one with 'gpu-lease reserve'",
                named);
  if (reservation->uid != call.client.peer().uid)
    return fail(Code::kUsage, "--in {} is a reservation of {}'s; make your own", named,
                call.daemon.users.name(reservation->uid));
  if (reservation->state == JobState::kQueued)
    return fail(Code::kBusy, "reservation {} has no GPUs yet; add --wait", named);
  return reservation;
}

/// The job that keeps a place under this key, or null.
Result<const LiveJob*> find_kept_place(const Call& call, const Job& draft) {
  if (draft.spec->key.size() > protocol::kLongestName)
    return fail(Code::kUsage, "--key has {} bytes; keep it to {}", draft.spec->key.size(),
                protocol::kLongestName);
  for (const JobId id :
       draft.spec->key.empty() ? std::set<JobId>() : call.daemon.ledger.has_client()) {
    const LiveJob& job = call.daemon.ledger.jobs().at(id);
    if (job.uid != draft.uid || job.spec->agent != draft.spec->agent ||
        job.spec->key != draft.spec->key || job.phase != Phase::kCommand)
      continue;
    if (job.state == JobState::kQueued && !os::is_alive(job.supervisor))
      return job.parent == draft.parent ? &job : nullptr;
    return fail(Code::kBusy, "job {} is {} with --key {} already; wait for it, or use another key",
                id, name_of(job.state), quoted_value(job.spec->key));
  }
  return nullptr;
}

Result<> admit(const Call& call, const protocol::RunRequest& request) {
  Daemon& daemon = call.daemon;
  Job draft = draft_from(request.job);
  draft.uid = call.client.peer().uid;
  draft.spec.edit().command = request.job.spec.command.substr(0, protocol::kLongestCommandText);

  auto pidfds = identify_processes(call, draft);
  if (!pidfds) return pass_on(pidfds);
  if (auto dropped = drop_unheard_request(call, draft); !dropped) return dropped;

  const CgroupLocation location = daemon.containment.locate(draft.process.pid);
  const LiveJob* around = daemon.tenants.enclosing_job(call.client.peer().pid, location);
  const auto chosen = choose_parent(call, around, request.inside);
  if (!chosen) return pass_on(chosen);
  const LiveJob* parent = *chosen;
  if (parent != nullptr) draft.parent = parent->id;
  draft.spec.edit().key = request.wait ? request.job.spec.key : "";
  const auto kept = find_kept_place(call, draft);
  if (!kept) return pass_on(kept);
  auto complete = complete_job(call, std::move(draft), request.wait && *kept == nullptr ? 1 : 0);
  if (!complete) return pass_on(complete);
  if (*kept != nullptr) {
    std::tie(complete->id, complete->submitted_at, complete->promoted) =
        std::tuple((*kept)->id, (*kept)->submitted_at, (*kept)->promoted);
    const auto left = daemon.ledger.remove(complete->id);
    if (!left->cgroup.empty()) daemon.containment.discard(left->cgroup);
  }

  LiveJob& job = daemon.ledger.add(std::move(*complete));
  // The client's word alone would let anyone leave the fence out by setting a variable.
  const bool in_place = request.in_place && os::descends_from_scheduler(job.supervisor.pid);
  const bool in_cgroup = around != nullptr
                             ? !around->cgroup.empty() && daemon.containment.available()
                             : location.movable && !in_place;
  if (in_cgroup) job.cgroup = daemon.containment.folder_for(job, around, location.folder);
  if (around == nullptr) job.tracking().callers_cgroup = location.folder;
  job.mark = os::new_mark();
  job.client = call.client.weak_from_this();
  job.waits = request.wait;
  job.wants_updates = request.updates;
  daemon.dispatcher.enqueue(job, std::move(pidfds->process));
  daemon.lifecycle.watch_supervisor(job, std::move(pidfds->supervisor));
  // Its answers are events, and meanwhile it may withdraw.
  call.client.resume();
  return {};
}

}  // namespace

void handle(const Call& call, const protocol::RunRequest& request) {
  admit_when_cards_known(call, [request](const Call& now) { return admit(now, request); });
}

}  // namespace gl::daemon
