#include "daemon/views.h"

#include <algorithm>

#include "os/process.h"

namespace gl::daemon {
namespace {

using PoolCache = std::map<JobId, Pool>;

const Pool& cached_pool(Daemon& daemon, PoolCache& cache, JobId parent) {
  if (!cache.contains(parent)) cache[parent] = daemon.pools.pool_of(parent);
  return cache[parent];
}

std::optional<uint64_t> in_mib(std::optional<Bytes> size) {
  if (!size) return std::nullopt;
  return *size / kMiB;
}

std::string running_reason(const Job& job) {
  if (job.phase == Phase::kLeftovers) {
    return "the command has ended, and leftover processes keep the lease";
  }
  if (job.phase == Phase::kReleasing) return "the driver has not yet let go of its processes";
  return job.reason;
}

protocol::JobView make_view(Daemon& daemon, const Job& job, PoolCache& pools) {
  protocol::JobView view{.id = job.id,
                         .user = daemon.users.name(job.uid),
                         .uid = job.uid,
                         .state = job.state,
                         .name = job.name,
                         .command = job.command,
                         .count = job.request.count,
                         .fenced = job.fenced,
                         .simulated = daemon.monitor.simulated(),
                         .exit_code = job.exit_code,
                         .reason = job.reason,
                         .time_limit = job.time_limit,
                         .submitted_at = job.submitted_at,
                         .started_at = job.started_at,
                         .ended_at = job.ended_at};
  if (job.parent != 0) view.parent = job.parent;
  if (job.port != 0) view.port = job.port;
  for (const GpuNames& granted : job.gpus) {
    // An index can shift under a running job; its UUID cannot.
    const Gpu* now = job.ended() ? nullptr : daemon.monitor.find(granted.uuid);
    view.cards.push_back(now != nullptr ? now->names : granted);
    view.gpus.push_back(view.cards.back().index);
  }
  if (job.state == JobState::kRunning) {
    view.phase = job.phase;
    view.reason = running_reason(job);
  } else if (const LiveJob* queued = daemon.ledger.find(job.id)) {
    if (queued->place != 0) view.place = queued->place;
    view.reason = daemon.pools.wait_reason(*queued, cached_pool(daemon, pools, job.parent));
  }
  return view;
}

protocol::ProcessView process_view(Daemon& daemon, const GpuProcess& process) {
  protocol::ProcessView view{.pid = process.pid, .memory_mib = in_mib(process.memory)};
  if (const auto info = os::inspect_process(process.pid)) view.name = info->name;
  if (const auto uid = os::user_of(process.pid)) view.user = daemon.users.name(*uid);
  return view;
}

protocol::GpuView gpu_view(Daemon& daemon, Card card, bool stale) {
  if (stale && (card.state == GpuState::kFree || card.state == GpuState::kOutside)) {
    card.state = GpuState::kUnknown;
  }
  const Gpu& gpu = *card.gpu;
  protocol::GpuView view{.names = gpu.names,
                         .model = gpu.model,
                         .state = card.state,
                         .reason = daemon.pools.card_reason(card),
                         .memory_mib = in_mib(gpu.memory_total),
                         .memory_used_mib = in_mib(gpu.memory_used),
                         .utilization = gpu.utilization};
  for (const GpuProcess& process : gpu.processes) {
    view.processes.push_back(process_view(daemon, process));
  }
  return view;
}

}  // namespace

protocol::JobView view_of(Daemon& daemon, const Job& job) {
  PoolCache pools;
  return make_view(daemon, job, pools);
}

protocol::Overview overview_of(Daemon& daemon, const protocol::Freshness& freshness) {
  protocol::Overview overview{.simulated = daemon.monitor.simulated(),
                              .fence = daemon.containment.can_fence(daemon.monitor.gpus()),
                              .freshness = freshness};
  PoolCache pools;
  for (const Card& card : cached_pool(daemon, pools, 0).cards) {
    overview.gpus.push_back(gpu_view(daemon, card, freshness.stale));
  }
  for (const JobState state : {JobState::kQueued, JobState::kRunning}) {
    for (const auto& [id, job] : daemon.ledger.jobs()) {
      if (job.state != state || !job.announced) continue;
      overview.jobs.push_back(make_view(daemon, job, pools));
      for (const GpuNames& held : job.gpus) {
        for (protocol::GpuView& gpu : overview.gpus) {
          if (gpu.names.uuid == held.uuid) gpu.jobs.push_back(id);
        }
      }
    }
  }
  return overview;
}

void look_up_users(Daemon& daemon) {
  for (const Gpu& gpu : daemon.monitor.gpus()) {
    for (const GpuProcess& process : gpu.processes) process_view(daemon, process);
  }
}

}  // namespace gl::daemon
