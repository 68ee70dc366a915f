#include "daemon/views.h"

#include <algorithm>

#include "os/clock.h"
#include "os/process.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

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
protocol::JobView outline(Daemon& daemon, const Job& job) {
  protocol::JobView view{.id = job.id,
                         .user = daemon.users.name(job.uid),
                         .uid = job.uid,
                         .state = job.state,
                         .name = job.spec->name,
                         .command = job.spec->command,
                         .count = job.spec->gpus.count,
                         .fenced = job.fenced,
                         .simulated = daemon.monitor.simulated(),
                         .exit_code = job.exit_code,
                         .time_limit = job.terms.time_limit,
                         .submitted_at = job.submitted_at,
                         .started_at = job.started_at,
                         .ended_at = job.ended_at,
                         .kind = job.kind,
                         .held = job.terms.held && !job.ended(),
                         .attempt = job.attempt,
                         .task = job.task};
  if (job.sweep != 0) view.sweep = job.sweep;
  for (const GpuNames& granted : job.gpus) {
    // An index can shift under a running job; its UUID cannot.
    const Gpu* now = job.ended() ? nullptr : daemon.monitor.find(granted.uuid);
    view.gpu_names.push_back(now != nullptr ? now->names : granted);
    view.gpus.push_back(view.gpu_names.back().index);
  }
  if (job.state == JobState::kRunning && job.kind != JobKind::kSweep) view.phase = job.phase;
  if (!job.spec->agent.empty()) view.agent = job.spec->agent;
  if (job.spec->gpus.share) view.share_mib = (job.spec->gpus.memory + kMiB - 1) / kMiB;
  return view;
}

void add_files(Daemon& daemon, const Job& job, protocol::JobView& view) {
  view.directory = job.spec->script.directory;
  if (job.kind == JobKind::kSweep) return;
  const bool own_file = !job.output_path.empty();
  view.stdout_path = own_file ? job.output_path : daemon.files.log_path(job.id, "stdout");
  view.stderr_path = own_file || job.spec->script.interactive
                         ? view.stdout_path
                         : daemon.files.log_path(job.id, "stderr");
  if (job.spec->script.interactive) view.terminal = daemon.files.terminal_path(job.id);
}

/// For a job outside the line: no sooner than its time to begin, and than its dependencies' limits.
protocol::Expectation earliest_start(Daemon& daemon, const Job& job, Prospects& prospects) {
  std::optional<Duration> start = job.spec->conditions.begin_at;
  for (const auto* ids : {&job.spec->conditions.after, &job.spec->conditions.after_any}) {
    for (const JobId id : *ids) {
      const LiveJob* other = daemon.ledger.find(id);
      if (other == nullptr) continue;
      const WaitEstimate* estimate = prospects.find(id);
      const auto begins =
          estimate != nullptr ? prospects.expectation(*estimate).start : other->started_at;
      if (!begins || !other->terms.time_limit || other->kind == JobKind::kSweep) return {};
      start = std::max(start, std::optional(*begins + *other->terms.time_limit));
    }
  }
  if (job.terms.held || start < os::wall_time()) return {};
  return {start, protocol::Certainty::kEstimate};
}

/// Fills in why a queued job waits, and until when.
void add_wait(Daemon& daemon, const LiveJob& job, const WaitEstimate* estimate,
              Prospects& prospects, bool with_names, protocol::JobView& view) {
  if (estimate != nullptr && estimate->place > 0) view.place = estimate->place;
  view.expected = estimate != nullptr ? prospects.expectation(*estimate)
                                      : earliest_start(daemon, job, prospects);
  view.reason = estimate != nullptr ? prospects.reason(job, *estimate, with_names)
                                    : daemon.backlog.obstacle(job);
  if (with_names && !job.reason.empty()) view.reason += formatted(" ({})", job.reason);
}

/// All but what `add_wait` gives.
protocol::JobView make_view(Daemon& daemon, const Job& job) {
  protocol::JobView view = outline(daemon, job);
  if (job.parent != 0) view.parent = job.parent;
  if (job.port != 0) view.port = job.port;
  view.priority = job.terms.priority;
  view.peak_memory_mib = in_mib(job.usage.peak_memory);
  if (job.usage.samples > 0) view.mean_utilization = job.usage.utilization_sum / job.usage.samples;
  if (job.was_submitted()) add_files(daemon, job, view);
  view.reason = job.reason;
  if (job.kind == JobKind::kSweep) {
    view.tasks = job.tasks;
    view.first_task = job.id + 1;
    if (!job.ended())
      view.reason = formatted("{} of {} have ended", job.tasks_ended, counted(job.tasks, "task"));
  } else if (job.state == JobState::kRunning) {
    view.reason = running_reason(job);
    if (const LiveJob* live = daemon.ledger.find(job.id); live != nullptr && view.reason.empty())
      view.reason = live->tracking().complaint;
  }
  return view;
}

Strings uuids_of(const GpuSet& cards, const Pool& pool) {
  Strings uuids;
  for (size_t i = 0; i < pool.gpus.size(); ++i) {
    if (cards[i]) uuids.push_back(pool.gpus[i].reading->names.uuid);
  }
  return uuids;
}

protocol::ProcessView process_view(Daemon& daemon, const GpuProcess& process) {
  protocol::ProcessView view{.pid = process.pid, .memory_mib = in_mib(process.memory)};
  if (const auto info = os::inspect_process(process.pid)) view.name = info->name;
  if (const auto uid = os::user_of(process.pid)) view.user = daemon.users.name(*uid);
  if (const LiveJob* job = daemon.tenants.job_on_card(process.pid)) view.job = job->id;
  return view;
}

protocol::GpuView gpu_view(Daemon& daemon, PoolGpu card, bool stale) {
  if (stale && (card.state == GpuState::kFree || card.state == GpuState::kOutside)) {
    card.state = GpuState::kUnknown;
  }
  const Gpu& gpu = *card.reading;
  protocol::GpuView view{.names = gpu.names,
                         .model = gpu.model,
                         .state = card.state,
                         .reason = daemon.pools.card_reason(card),
                         .memory_mib = in_mib(gpu.memory_total),
                         .memory_used_mib = in_mib(gpu.memory_used),
                         .utilization = gpu.utilization};
  if (!gpu.mig.empty()) view.mig = gpu.mig;
  if (!stale) view.idle = daemon.idle_watch.idle_time(gpu);
  const std::vector<Outsider> outsiders = daemon.outsiders.on(gpu);
  for (const GpuProcess& process : gpu.processes) {
    view.processes.push_back(process_view(daemon, process));
    for (const Outsider& outsider : outsiders) {
      if (outsider.process.id.pid == process.pid)
        view.processes.back().outside_since = outsider.since;
    }
  }
  return view;
}

std::vector<protocol::GpuView> gpu_views(Daemon& daemon, const Pool& pool, bool stale) {
  std::vector<protocol::GpuView> views;
  for (const PoolGpu& card : pool.gpus) {
    views.push_back(gpu_view(daemon, card, stale));
    for (const JobId id : daemon.ledger.running()) {
      if (daemon.ledger.jobs().at(id).has_gpu(*card.reading)) views.back().jobs.push_back(id);
    }
  }
  return views;
}

}  // namespace

protocol::JobView view_of(Daemon& daemon, const Job& job, size_t horizon) {
  protocol::JobView view = make_view(daemon, job);
  const LiveJob* waiter = daemon.ledger.find(job.id);
  if (waiter == nullptr) return view;
  if (job.kind == JobKind::kSweep) {
    // It waits as its next task does.
    for (JobId id = job.id + job.tasks_ended + 1; id <= job.id + job.tasks; ++id) {
      waiter = daemon.ledger.find(id);
      if (waiter != nullptr && waiter->state == JobState::kQueued) break;
    }
  }
  if (waiter == nullptr || waiter->state != JobState::kQueued) return view;
  Prospects prospects = daemon.dispatcher.review(horizon, {waiter->id});
  const std::string progress = view.reason;
  add_wait(daemon, *waiter, prospects.find(waiter->id), prospects, true, view);
  if (job.kind == JobKind::kSweep && job.started_at)
    view.reason = formatted("{}; job {} waits: {}", progress, waiter->id, view.reason);
  return view;
}

std::string encoded_overview(Daemon& daemon, const protocol::Freshness& freshness,
                             const protocol::OverviewRequest& request) {
  const bool as_table = request.table;
  size_t room = request.most_queued ? std::max(*request.most_queued, 0) : kWholeLine;
  protocol::Overview overview{.simulated = daemon.monitor.simulated(),
                              .fence = daemon.containment.can_fence(daemon.monitor.gpus()),
                              .lock = daemon.lock.is_on(),
                              .freshness = freshness,
                              .last_error = daemon.dispatcher.pause_reason()};

  Prospects prospects = daemon.dispatcher.review(room);
  overview.gpus = gpu_views(daemon, prospects.lines().at(0).pool, freshness.stale);
  overview.queued = daemon.ledger.sidelined().size();
  for (auto& [parent, scheduler] : daemon.ledger.lines().schedulers())
    overview.queued += scheduler.queue().size();

  const Duration now = os::wall_time();
  const size_t count = std::min(room, overview.queued);
  const auto produce = [&](const protocol::Stream<protocol::JobView>::Take& take) {
    std::string last_reason;
    const auto add = [&](const LiveJob& job, const WaitEstimate* estimate) {
      if (!job.announced || (job.state == JobState::kQueued && room == 0)) return;
      if (job.state == JobState::kQueued) --room;
      protocol::JobView view = as_table ? outline(daemon, job) : make_view(daemon, job);
      if (job.state == JobState::kQueued)
        add_wait(daemon, job, estimate, prospects, !as_table, view);
      if (estimate != nullptr && request.most_queued)
        view.expected_gpus = uuids_of(estimate->gpus, prospects.lines().at(job.parent).pool);
      if (!as_table) return take(view);
      if (job.state == JobState::kRunning) view.reason = job.tracking().complaint;
      if (view.reason == last_reason) {
        view.reason.clear();
      } else {
        last_reason = view.reason;
      }
      take(view);
    };
    for (const auto& [parent, line] : prospects.lines()) {
      for (const WaitEstimate& estimate : line.review.queue)
        add(daemon.ledger.jobs().at(estimate.id), &estimate);
    }
    for (const JobId id : daemon.ledger.sidelined()) add(daemon.ledger.jobs().at(id), nullptr);
    for (const JobId id : daemon.ledger.running()) add(daemon.ledger.jobs().at(id), nullptr);
  };
  if (!as_table)
    return protocol::encode_overview(overview, protocol::Stream<protocol::JobView>{count, produce});
  return protocol::encode_overview(
      overview, protocol::Stream<std::string>{count, [&](const auto& take) {
                                                produce([&](const protocol::JobView& view) {
                                                  take(protocol::status_row(view, now));
                                                });
                                              }});
}

protocol::JobView plain_view_of(Daemon& daemon, const Job& job) { return make_view(daemon, job); }

protocol::GpusEvent gpus_event(Daemon& daemon) {
  const auto& last_error = daemon.monitor.last_error();
  protocol::GpusEvent event{.gpus =
                                gpu_views(daemon, daemon.pools.pool_of(0), last_error.has_value())};
  if (last_error) event.freshness = {true, last_error->message};
  // Or every second would be news.
  for (protocol::GpuView& gpu : event.gpus) {
    if (gpu.idle) gpu.idle = std::chrono::floor<std::chrono::minutes>(*gpu.idle);
  }
  return event;
}

void look_up_users(Daemon& daemon) {
  for (const Gpu& gpu : daemon.monitor.gpus()) {
    for (const GpuProcess& process : gpu.processes) process_view(daemon, process);
  }
}

}  // namespace gl::daemon
