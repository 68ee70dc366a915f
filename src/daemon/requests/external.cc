// Leases for another scheduler's jobs.

#include "daemon/grant.h"
#include "daemon/guest.h"
#include "daemon/requests/admission.h"
#include "os/identity.h"

namespace gl::daemon {
namespace {

constexpr size_t kMostGuests = 1024;

LiveJob* find_lease(Ledger& ledger, const protocol::ExternalRequest& request) {
  for (const JobId id : ledger.running()) {
    LiveJob& job = ledger.jobs().at(id);
    if (job.kind == JobKind::kExternal && job.uid == request.uid &&
        job.spec->name == request.name && job.phase == Phase::kCommand)
      return &job;
  }
  return nullptr;
}

/// Anyone but root speaks for themselves alone, from inside the job.
Result<Guest> check_guest(const Call& call, const protocol::ExternalRequest& request) {
  const os::Credentials& peer = call.client.peer();
  const auto keeper = os::inspect_process(request.keeper);
  if (peer.uid == 0 && container_of_caller(call).empty()) {
    if (!keeper && !request.folder.starts_with('/'))
      return fail(Code::kUsage, "an external lease needs a keeper or a folder");
    return keeper ? Guest{request.group, keeper->id} : Guest{request.group, {}, request.folder};
  }
  auto ancestor = os::inspect_process(peer.pid);
  while (ancestor && ancestor->id.pid != request.keeper)
    ancestor = os::inspect_process(ancestor->parent);
  const auto groups = os::groups_of_peer(call.client.fd());
  if (request.uid != peer.uid || !ancestor || ancestor->name != "sge_shepherd" ||
      os::real_user_of(request.keeper) != 0U ||
      std::count(groups.begin(), groups.end(), request.group) == 0)
    return fail(Code::kDenied,
                "this must come from root, or from inside the Grid Engine job itself");
  return Guest{request.group, ancestor->id};
}

Result<> admit(const Call& call, const protocol::ExternalRequest& request) {
  Daemon& daemon = call.daemon;
  const auto guest = check_guest(call, request);
  if (!guest) return pass_on(guest);
  daemon.lifecycle.notice_departed_guests();
  LiveJob* lease = find_lease(daemon.ledger, request);
  if (request.release) {
    if (lease != nullptr) daemon.lifecycle.stop(*lease, JobState::kSucceeded, "its job has ended");
    call.client.reply(protocol::encode_event(protocol::Granted()));
    return {};
  }
  if (lease != nullptr) {
    if (lease->guests.size() >= kMostGuests)
      return fail(Code::kLimit, "{} has {} tasks on this node, the most allowed", request.name,
                  kMostGuests);
    if (std::count(lease->guests.begin(), lease->guests.end(), guest->encode()) == 0)
      lease->guests.push_back(guest->encode());
    if (auto saved = daemon.ledger.save(*lease); !saved) return saved;
    (void)daemon.lock.update();
    call.client.reply(protocol::encode_event(grant_for(*lease, daemon.monitor, daemon.config)));
    return {};
  }

  Job draft;
  draft.kind = JobKind::kExternal;
  draft.uid = request.uid;
  draft.spec.edit().name = request.name;
  draft.spec.edit().command = "(a job of Grid Engine)";
  draft.spec.edit().gpus.count = request.count;
  draft.guests = {guest->encode()};
  auto complete = complete_job(call, std::move(draft), 0);
  if (!complete) return pass_on(complete);
  LiveJob& job = daemon.ledger.add(std::move(*complete));
  job.client = call.client.weak_from_this();
  job.waits = false;
  daemon.ledger.set_in_line(job, true);
  daemon.dispatcher.enqueue(job);
  return {};
}

}  // namespace

void handle(const Call& call, const protocol::ExternalRequest& request) {
  admit_when_cards_known(call, [request](const Call& now) { return admit(now, request); });
}

}  // namespace gl::daemon
