#include "daemon/jobs/process_owners.h"
#include "daemon/requests/requests.h"
#include "os/process_tree.h"

namespace gl::daemon {
namespace {

/// The GPUs that the process and its descendants are on.
Result<std::vector<GpuNames>> gpus_of(const Adopting& with, const Job& job,
                                      const std::set<int>& pids) {
  std::vector<GpuNames> gpus;
  for (const PoolGpu& gpu : with.inventory.pool_of(0).gpus) {
    const auto& listed = gpu.reading->processes;
    if (std::none_of(listed.begin(), listed.end(),
                     [&](const GpuProcess& one) { return one.blocks && pids.contains(one.pid); }))
      continue;
    if (gpu.state != GpuState::kOutside) {
      return fail(
          Code::kBusy,
          "pid {} is on GPU {}, which is {}; stop it, and start it again with 'gpu-lease run'",
          job.attempt->process.pid, gpu.reading->names.index, name_of(gpu.state));
    }
    for (const Outsider& other : with.inventory.processes().outsiders_on(*gpu.reading)) {
      if (other.uid != job.uid)
        return fail(Code::kBusy,
                    "GPU {} is also used by {}; agree on who leaves it, and then adopt",
                    gpu.reading->names.index, with.inventory.processes().describe(other));
    }
    gpus.push_back(gpu.reading->names);
  }
  if (gpus.empty())
    return fail(
        Code::kUsage,
        "pid {} and its children are on no GPU; 'gpuq status --detailed' lists those that are",
        job.attempt->process.pid);
  return gpus;
}

Result<> check_cap(const Adopting& with, const Job& job) {
  const auto cap = with.accounts.limits_of(job.uid).gpus;
  size_t held = job.spec->gpus.count;
  for (const Lease& lease : with.inventory.pool_of(0).leases)
    held += lease.uid == job.uid && lease.share == 0 ? lease.gpus.size() : 0;
  if (!cap || held <= static_cast<size_t>(*cap)) return {};
  return fail(Code::kLimit, "you would hold {}, and your limit is {} at once; end a job first",
              counted(held, "GPU"), *cap);
}

Failure bad_mark() {
  return fail(
      Code::kBadRequest,
      "the mark must be a new random number from 2^51 to 2^52; see docs/developers/protocol.md");
}

Result<Job> draft_for(const Call& call, const protocol::AdoptRequest& request) {
  if (auto able = check_kernel(); !able) return pass_on(able);
  if (const std::string container = call.container(); call.uid() == 0 && !container.empty())
    return fail(Code::kDenied,
                "root cannot adopt from a container or sandbox ({}); run it on the host",
                container);
  const auto process = os::inspect_process(request.pid);
  const os::Fd pidfd = process ? os::open_process(process->id) : os::Fd();
  const auto owner = os::user_of(request.pid);
  if (!process || !pidfd || os::has_exited(pidfd))
    return fail(Code::kNotFound, "there is no process {}; give its pid on the host", request.pid);
  if (owner != call.uid())
    return fail(Code::kDenied, "pid {} is not yours; its owner can adopt it", request.pid);

  const Spec spec{.name = request.name,
                  .command = formatted("(adopted pid {}, {})", request.pid, process->name)};
  Job draft = draft_from({spec, {request.time_limit}}, JobKind::kAdopted, call.uid());
  Attempt& attempt = draft.attempt.edit();
  attempt.supervisor = attempt.process = process->id;
  attempt.mark = request.mark != 0 ? request.mark : os::new_mark();
  return draft;
}

/// The pids of the process and its descendants. It searches all processes, so it is not for the
/// loop. A mark draws every process that bears it into the job, and `kill` then signals them all.
Result<std::set<int>> find_family(const Job& draft) {
  const uint64_t mark = draft.attempt->mark;
  if (!os::could_be_mark(mark) || !os::find_tree({.mark = mark}).empty()) return bad_mark();
  std::set<int> pids;
  for (const os::ProcessInfo& member : os::find_tree({mark, draft.uid, draft.attempt->process}))
    pids.insert(member.id.pid);
  return pids;
}

Result<> check_other_jobs(const Adopting& with, const Job& draft,
                          const Result<std::set<int>>& pids) {
  const int pid = draft.attempt->process.pid;
  if (const Job* job = ProcessOwners(with.table, with.processes).job_of(pid))
    return fail(Code::kUsage, "pid {} is part of job {} already", pid, job->id);
  if (!pids) return pass_on(pids);
  for (const auto* jobs : {&with.table.leased(), &with.table.with_clients()}) {
    for (const auto& [id, job] : *jobs) {
      if (job->attempt->mark == draft.attempt->mark) return bad_mark();
      if (job->rules().has_client && pids->contains(job->attempt->supervisor.pid)) {
        return fail(Code::kUsage,
                    "job {} was started below pid {}; adopt the process that is on the GPU itself",
                    id, pid);
      }
    }
  }
  return {};
}

Result<> adopt(const Adopting& with, const Call& call, Job draft,
               const Result<std::set<int>>& pids) {
  if (auto is_free = check_other_jobs(with, draft, pids); !is_free) return is_free;
  const auto gpus = gpus_of(with, draft, *pids);
  if (!gpus) return pass_on(gpus);
  for (const GpuNames& gpu : *gpus) draft.spec.edit().gpus.ids.push_back(gpu.uuid);
  const auto job = with.admission.complete(call, std::move(draft), 0);
  if (!job) return pass_on(job);
  if (auto within = check_cap(with, *job); !within) return within;
  with.engine.adopt(*job, *gpus);
  const Job* running = with.table.find(job->id);
  if (running == nullptr)
    return fail(Code::kNotFound, "pid {} has just ended, so it needs no lease",
                job->attempt->process.pid);
  call.reply(with.views.job(*running));
  return {};
}

}  // namespace

Result<> handle(const Adopting& with, const Call& call, const protocol::AdoptRequest& request) {
  const auto draft = draft_for(call, request);
  if (!draft) return pass_on(draft);
  const auto on_family = [&with, call, draft = *draft](const Result<std::set<int>>& pids) {
    with.readings.when_fresh(*call.client, [=, &with](const protocol::Freshness& freshness) {
      if (freshness.stale)
        return call.client->refuse({Code::kDriver, "GPU readings are stale; try again"});
      with.admission.when_ready(call, 1, [=, &with] { return adopt(with, call, draft, pids); });
    });
  };
  with.off_loop.run(
      *call.client, [draft = *draft] { return find_family(draft); }, on_family);
  return {};
}

}  // namespace gl::daemon
