#include "daemon/requests/admission.h"
#include "daemon/views.h"
#include "os/process_tree.h"

namespace gl::daemon {
namespace {

/// The GPUs that the process and its descendants are on.
Result<std::vector<GpuNames>> cards_of(Daemon& daemon, const Job& job, const std::set<int>& pids) {
  std::vector<GpuNames> cards;
  for (const PoolGpu& card : daemon.pools.pool_of(0).gpus) {
    const auto& listed = card.reading->processes;
    if (std::none_of(listed.begin(), listed.end(),
                     [&](const GpuProcess& one) { return one.blocks && pids.contains(one.pid); }))
      continue;
    if (card.state != GpuState::kOutside) {
      return fail(
          Code::kBusy,
          "pid {} is on GPU {}, which is {}; stop it, and start it again with 'gpu-lease run'",
          job.process.pid, card.reading->names.index, name_of(card.state));
    }
    for (const Outsider& other : daemon.outsiders.on(*card.reading)) {
      if (other.uid != job.uid)
        return fail(Code::kBusy,
                    "GPU {} is also used by {}; agree on who leaves it, and then adopt",
                    card.reading->names.index, daemon.outsiders.describe(other));
    }
    cards.push_back(card.reading->names);
  }
  if (cards.empty())
    return fail(
        Code::kUsage,
        "pid {} and its children are on no GPU; 'gpuq status --detailed' lists those that are",
        job.process.pid);
  return cards;
}

Result<> check_cap(Daemon& daemon, const Job& job) {
  const auto cap = daemon.accounts.limits_of(job.uid).gpus;
  size_t held = job.spec->gpus.count;
  for (const Lease& lease : daemon.pools.pool_of(0).leases)
    held += lease.uid == job.uid && lease.share == 0 ? lease.gpus.size() : 0;
  if (!cap || held <= static_cast<size_t>(*cap)) return {};
  return fail(Code::kLimit, "you would hold {}, and your limit is {} at once; end a job first",
              counted(held, "GPU"), *cap);
}

/// A mark draws every process that bears it into the job, and `kill` then signals them all.
Result<> check_mark(Daemon& daemon, uint64_t mark) {
  const auto is_its = [&](JobId id) { return daemon.ledger.jobs().at(id).mark == mark; };
  const auto& running = daemon.ledger.running();
  const auto& has_client = daemon.ledger.has_client();
  if (os::could_be_mark(mark) && std::none_of(running.begin(), running.end(), is_its) &&
      std::none_of(has_client.begin(), has_client.end(), is_its) &&
      os::find_tree({.mark = mark}).empty())
    return {};
  return fail(Code::kBadRequest,
              "the mark must be a new random number from 2^51 to 2^52; see docs/protocol.md");
}

Result<protocol::JobView> adopt(const Call& call, const protocol::AdoptRequest& request) {
  Daemon& daemon = call.daemon;
  if (auto able = check_kernel(); !able) return pass_on(able);
  if (const std::string container = container_of_caller(call);
      call.client.peer().uid == 0 && !container.empty())
    return fail(Code::kDenied,
                "root cannot adopt from a container or sandbox ({}); run it on the host",
                container);
  const auto process = os::inspect_process(request.pid);
  os::Fd pidfd = process ? os::open_process(process->id) : os::Fd();
  const auto owner = os::user_of(request.pid);
  if (!process || !pidfd || os::has_exited(pidfd))
    return fail(Code::kNotFound, "there is no process {}; give its pid on the host", request.pid);
  if (owner != call.client.peer().uid)
    return fail(Code::kDenied, "pid {} is not yours; its owner can adopt it", request.pid);
  if (const LiveJob* job = daemon.tenants.job_on_card(request.pid))
    return fail(Code::kUsage, "pid {} is part of job {} already", request.pid, job->id);

  Job draft;
  draft.kind = JobKind::kAdopted;
  draft.uid = call.client.peer().uid;
  draft.spec.edit().name = request.name;
  draft.spec.edit().command = formatted("(adopted pid {}, {})", request.pid, process->name);
  draft.terms.time_limit = request.time_limit;
  draft.supervisor = draft.process = process->id;
  draft.mark = request.mark != 0 ? request.mark : os::new_mark();
  if (auto unused = check_mark(daemon, draft.mark); !unused) return pass_on(unused);
  std::set<int> pids;
  for (const os::ProcessInfo& member : os::find_tree({draft.mark, draft.uid, draft.process}))
    pids.insert(member.id.pid);
  for (const JobId id : daemon.ledger.has_client()) {
    if (pids.contains(daemon.ledger.jobs().at(id).supervisor.pid))
      return fail(Code::kUsage,
                  "job {} was started below pid {}; adopt the process that is on the GPU itself",
                  id, request.pid);
  }
  const auto cards = cards_of(daemon, draft, pids);
  if (!cards) return pass_on(cards);
  for (const GpuNames& card : *cards) draft.spec.edit().gpus.ids.push_back(card.uuid);
  auto complete = complete_job(call, std::move(draft), 0);
  if (!complete) return pass_on(complete);
  if (auto within = check_cap(daemon, *complete); !within) return pass_on(within);
  LiveJob& job = daemon.ledger.add(std::move(*complete));

  daemon.dispatcher.adopt(job, *cards);
  daemon.lifecycle.watch_supervisor(job, std::move(pidfd));
  return view_of(daemon, job);
}

}  // namespace

void handle(const Call& call, const protocol::AdoptRequest& request) {
  call.daemon.when_fresh(call.client, [&daemon = call.daemon, client = call.client.defer(),
                                       request](const protocol::Freshness& freshness) {
    if (freshness.stale)
      return client->refuse({Code::kDriver, "GPU readings are stale; try again"});
    const auto job = adopt({daemon, *client, 0}, request);
    if (!job) return client->refuse(job.error());
    client->reply(protocol::encode_reply(*job));
  });
}

}  // namespace gl::daemon
