#include "daemon/views.h"

#include <algorithm>

#include "os/clock.h"
#include "os/process.h"

namespace gl::daemon {
namespace {

/// Why the queued jobs wait, as of one moment.
class WaitReasons {
 public:
  explicit WaitReasons(Daemon& daemon) : daemon_(daemon) {}

  std::string of(const LiveJob& job) {
    if (!daemon_.ledger.in_line(job)) return daemon_.backlog.obstacle(job);
    // In a long queue, most wait for the same reason as the job before them.
    const auto cause = [](const LiveJob& one) {
      return std::tie(one.parent, one.kind, one.decision.verdict, one.decision.behind, one.request);
    };
    if (last_ == nullptr || cause(*last_) != cause(job)) {
      if (!pools_.contains(job.parent)) pools_[job.parent] = daemon_.pools.pool_of(job.parent);
      last_reason_ = daemon_.pools.wait_reason(job, pools_[job.parent]);
    }
    last_ = &job;
    return last_reason_;
  }

 private:
  Daemon& daemon_;
  std::map<JobId, Pool> pools_;
  const LiveJob* last_ = nullptr;
  std::string last_reason_;
};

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

/// As much as a row of `status` shows.
protocol::JobView outline(Daemon& daemon, const Job& job, const LiveJob* live) {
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
                         .time_limit = job.time_limit,
                         .submitted_at = job.submitted_at,
                         .started_at = job.started_at,
                         .ended_at = job.ended_at,
                         .kind = job.kind,
                         .held = job.conditions.held && !job.ended(),
                         .attempt = job.attempt,
                         .task = job.task};
  if (job.sweep != 0) view.sweep = job.sweep;
  for (const GpuNames& granted : job.gpus) {
    // An index can shift under a running job; its UUID cannot.
    const Gpu* now = job.ended() ? nullptr : daemon.monitor.find(granted.uuid);
    view.cards.push_back(now != nullptr ? now->names : granted);
    view.gpus.push_back(view.cards.back().index);
  }
  if (job.state == JobState::kRunning && job.kind != JobKind::kSweep) view.phase = job.phase;
  if (live != nullptr && daemon.ledger.in_line(*live)) view.place = live->place;
  return view;
}

void add_files(Daemon& daemon, const Job& job, protocol::JobView& view) {
  view.directory = job.script.directory;
  if (job.kind == JobKind::kSweep) return;
  const bool own_file = !job.output_path.empty();
  view.stdout_path = own_file ? job.output_path : daemon.files.log_path(job.id, "stdout");
  view.stderr_path = own_file || job.script.interactive ? view.stdout_path
                                                        : daemon.files.log_path(job.id, "stderr");
  if (job.script.interactive) view.terminal = daemon.files.terminal_path(job.id);
}

protocol::JobView make_view(Daemon& daemon, const Job& job, const LiveJob* live,
                            WaitReasons& reasons) {
  protocol::JobView view = outline(daemon, job, live);
  if (job.parent != 0) view.parent = job.parent;
  if (job.port != 0) view.port = job.port;
  view.peak_memory_mib = in_mib(job.usage.peak_memory);
  if (job.usage.samples > 0) view.mean_utilization = job.usage.utilization_sum / job.usage.samples;
  if (!job.attended()) add_files(daemon, job, view);

  view.reason = job.reason;
  if (job.kind == JobKind::kSweep) {
    view.tasks = job.tasks;
    if (!job.ended())
      view.reason = formatted("{} of {} have ended", job.tasks_ended, counted(job.tasks, "task"));
  } else if (job.state == JobState::kRunning) {
    view.reason = running_reason(job);
  } else if (live != nullptr) {
    view.reason = job.reason.empty() ? reasons.of(*live)
                                     : formatted("{} ({})", reasons.of(*live), job.reason);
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
  const LiveJob* live = daemon.ledger.find(job.id);
  if (job.state == JobState::kQueued) daemon.dispatcher.review();
  WaitReasons reasons(daemon);
  return make_view(daemon, job, live, reasons);
}

protocol::Overview overview_of(Daemon& daemon, const protocol::Freshness& freshness,
                               bool as_table) {
  protocol::Overview overview{.simulated = daemon.monitor.simulated(),
                              .fence = daemon.containment.can_fence(daemon.monitor.gpus()),
                              .freshness = freshness,
                              .trouble = daemon.dispatcher.pause_reason()};
  if (as_table) overview.table.emplace();
  daemon.dispatcher.review();
  WaitReasons reasons(daemon);
  const Duration now = os::wall_time();
  for (const Card& card : daemon.pools.pool_of(0).cards) {
    overview.gpus.push_back(gpu_view(daemon, card, freshness.stale));
  }
  for (const JobState state : {JobState::kQueued, JobState::kRunning}) {
    for (const auto& [id, job] : daemon.ledger.jobs()) {
      if (job.state != state || !job.announced || job.kind == JobKind::kSweep) continue;
      if (overview.table) {
        overview.table->push_back(protocol::status_row(outline(daemon, job, &job), now));
      } else {
        overview.jobs.push_back(make_view(daemon, job, &job, reasons));
      }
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
