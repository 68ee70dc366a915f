#include "daemon/report/views.h"

#include <algorithm>

#include "daemon/report/job_view.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

Strings uuids_in(const GpuSet& gpus, const Pool& pool) {
  Strings uuids;
  for (size_t i = 0; i < pool.gpus.size(); ++i) {
    if (gpus[i]) uuids.push_back(pool.gpus[i].reading->names.uuid);
  }
  return uuids;
}

protocol::HostView host_view_of(const Pool& pool) {
  HostAmount booked;
  for (const auto* leases : {&pool.leases, &pool.neighbours}) {
    for (const Lease& lease : *leases) booked = booked + lease.host;
  }
  return {pool.host.cpus, booked.cpus, pool.host.ram / kMiB, booked.ram / kMiB};
}

/// Where and until when the forecast has the job, for drawing it.
void add_plan(const Job& job, const WaitEstimate* estimate, const WaitExplainer& explainer,
              protocol::JobView& view) {
  const auto queue = explainer.queues().find(job.parent);
  if (queue == explainer.queues().end()) return;
  const auto& [pool, review] = queue->second;
  if (const auto end = review.lease_ends.find(job.id); end != review.lease_ends.end())
    view.expected_end = explainer.time_of_day(end->second);
  if (estimate != nullptr && estimate->start) {
    view.expected_gpus = uuids_in(estimate->gpus, pool);
    view.expected_end = explainer.time_of_day(estimate->end);
  }
  for (const Booking& booking : review.bookings) {
    if (booking.id != job.id) continue;
    view.expected_gpus = uuids_in(booking.gpus, pool);
    view.expected_end = job.booked_time().second;
  }
}

}  // namespace

// ---- Jobs

protocol::JobView Views::outline(const Job& job) const {
  protocol::JobView view = outline_of(job, parts_.name_of(job.uid), parts_.gpus.simulated());
  // An index can shift under a running job; its UUID cannot.
  for (size_t i = 0; i < view.gpu_names.size() && job.has_lease(); ++i) {
    if (const Gpu* gpu = parts_.gpus.find(view.gpu_names[i].uuid)) {
      view.gpu_names[i] = gpu->names;
      view.gpus[i] = gpu->names.index;
    }
  }
  return view;
}

protocol::JobView Views::plain_job(const Job& job) const {
  protocol::JobView view = outline(job);
  add_details(job, parts_.files, view);
  if (job.has_lease() && view.reason.empty()) view.reason = parts_.warnings.text_for(job.id);
  if (job.is<Summing>()) {
    const JobTable::Index& leased = parts_.table.leased();
    view.progress.running = std::count_if(leased.begin(), leased.end(), [&](const auto& entry) {
      return entry.second->sweep_id == job.id;
    });
  }
  return view;
}

/// For a blocked job: no sooner than its time to begin, its reservation and its dependencies' ends.
protocol::Expectation Views::earliest_start(const Job& job, WaitExplainer& explainer) const {
  if (job.terms.held) return {};
  const Conditions& conditions = job.spec->conditions;
  std::optional<Duration> start = conditions.begin_at;
  if (job.is_booking() && !explainer.risk_to(job).empty()) return {};
  if (job.is_booking()) return {start, protocol::Certainty::kPromise};
  if (const Job* reservation = parts_.table.find(job.parent);
      reservation != nullptr && reservation->is_queued()) {
    if (!reservation->is_booking()) return {};
    start = std::max(start, reservation->spec->conditions.begin_at);
  }
  for (const auto* ids : {&conditions.after, &conditions.after_any}) {
    for (const JobId id : *ids) {
      const Job* other = parts_.table.find(id);
      if (other == nullptr) continue;
      protocol::JobView planned;
      add_plan(*other, explainer.find(id), explainer, planned);
      if (!planned.expected_end || !other->terms.time_limit ||
          other->attempt->carried.requeues < other->spec->requeue)
        return {};
      start = std::max(start, planned.expected_end);
    }
  }
  if (start < parts_.clock.now().wall) return {};
  return {start, protocol::Certainty::kEstimate};
}

/// Fills in why a queued job waits, and until when. A blocked job has no estimate.
void Views::add_wait(const Job& job, const WaitEstimate* estimate, WaitExplainer& explainer,
                     Wording wording, protocol::JobView& view) const {
  const bool with_names = wording != Wording::kNameless;
  if (estimate != nullptr) {
    if (estimate->place > 0) view.place = estimate->place;
    view.expected = explainer.expectation(*estimate);
    view.reason = wording == Wording::kForOneJob ? explainer.main_cause(job, *estimate)
                                                 : explainer.reason(job, *estimate, with_names);
  } else {
    view.expected = earliest_start(job, explainer);
    view.reason = parts_.gate.obstacle(job);
    if (job.is_booking() && !view.expected.start) view.reason += ", but " + explainer.risk_to(job);
    if (view.reason.empty()) view.reason = parts_.stalls.reason_for(job);
    if (view.reason.empty()) view.reason = "it is about to join the queue";
  }
  if (with_names && !job.attempt->reason.empty())
    view.reason += formatted(" ({})", job.attempt->reason);
}

const Job* Views::next_task(const Job& sweep) const {
  const auto& jobs = parts_.table.all();
  for (auto task = jobs.upper_bound(sweep.id);
       task != jobs.end() && task->second.sweep_id == sweep.id; ++task) {
    if (task->second.is_queued()) return &task->second;
  }
  return nullptr;
}

protocol::JobView Views::job(const Job& job, size_t horizon) const {
  protocol::JobView view = plain_job(job);
  // A sweep waits as its next task does.
  const Job* waiter = job.is<Summing>() ? next_task(job) : parts_.table.find(job.id);
  if (job.has_ended() || waiter == nullptr || !waiter->is_queued()) return view;
  WaitExplainer explainer = parts_.scheduler.explain(horizon, {waiter->id});
  const std::string progress = view.reason;
  add_wait(*waiter, explainer.find(waiter->id), explainer, Wording::kForOneJob, view);
  if (job.is_sweep() && job.attempt->started_at)
    view.reason = formatted("{}; job {} waits: {}", progress, waiter->id, view.reason);
  return view;
}

protocol::Calendar Views::calendar() const {
  protocol::Calendar calendar{.simulated = parts_.gpus.simulated()};
  const auto add = [&](const Job& job) -> protocol::BookingView& {
    const protocol::JobView view = outline(job);
    const auto [from, until] = job.booked_time();
    protocol::BookingView booking{job.id, view.name,  view.user, job.has_lease(), from,
                                  until,  view.count, view.gpus, view.share_mib};
    if (!job.is_booking()) {
      booking.from = view.started_at.value_or(from);
      booking.until =
          view.time_limit ? std::optional(booking.from + *view.time_limit) : std::nullopt;
    }
    return calendar.bookings.emplace_back(std::move(booking));
  };
  for (const auto& [id, job] : parts_.table.leased()) {
    if (job->kind == JobKind::kReservation && !job->is_ending()) add(*job);
  }
  const WaitExplainer explainer = parts_.scheduler.explain(0);
  const auto& [pool, review] = explainer.queues().at(0);
  for (const Booking& booking : review.bookings) {
    std::vector<int>& gpus = add(parts_.table.at(booking.id)).gpus;
    for (size_t i = 0; i < pool.gpus.size(); ++i) {
      if (booking.gpus[i]) gpus.push_back(pool.gpus[i].reading->names.index);
    }
  }
  std::stable_sort(calendar.bookings.begin(), calendar.bookings.end(),
                   [](const auto& a, const auto& b) { return a.from < b.from; });
  return calendar;
}

// ---- GPUs

protocol::GpuView Views::gpu_view(PoolGpu slot, bool is_stale) const {
  if (is_stale && (slot.state == GpuState::kFree || slot.state == GpuState::kOutside))
    slot.state = GpuState::kUnknown;
  const Gpu& gpu = *slot.reading;
  protocol::GpuView view{.names = gpu.names,
                         .model = gpu.model,
                         .state = slot.state,
                         .reason = parts_.inventory.reason_for(slot),
                         .memory_mib = in_mib(gpu.memory_total),
                         .memory_used_mib = in_mib(gpu.memory_used),
                         .utilization = gpu.utilization};
  if (!gpu.mig.empty()) view.mig = gpu.mig;
  if (!is_stale) view.idle = parts_.idle_times.of_gpu(gpu);
  for (const auto& [id, job] : parts_.table.leased()) {
    if (job->has_gpu(gpu.names.uuid)) view.jobs.push_back(id);
  }
  const GpuProcesses& processes = parts_.inventory.processes();
  const std::vector<Outsider> outsiders = processes.outsiders_on(gpu);
  for (const GpuProcess& listed : gpu.processes) {
    const GpuProcesses::Sighting& seen = processes.sighting(listed.pid);
    protocol::ProcessView process{.pid = listed.pid, .memory_mib = in_mib(listed.memory)};
    if (seen.process) process.name = seen.process->name;
    if (seen.uid) process.user = parts_.name_of(*seen.uid);
    if (seen.job != 0) process.job = seen.job;
    for (const Outsider& outsider : outsiders) {
      if (outsider.process.id.pid == listed.pid) process.outside_since = outsider.since;
    }
    view.processes.push_back(std::move(process));
  }
  return view;
}

std::vector<protocol::GpuView> Views::gpu_views(const Pool& pool, bool is_stale) const {
  std::vector<protocol::GpuView> views;
  views.reserve(pool.gpus.size());
  for (const PoolGpu& slot : pool.gpus) views.push_back(gpu_view(slot, is_stale));
  return views;
}

protocol::GpusEvent Views::gpus_event() const {
  const auto& error = parts_.gpus.last_error();
  protocol::GpusEvent event{.gpus = gpu_views(parts_.inventory.pool_of(0), error.has_value())};
  if (error) event.freshness = {true, error->message};
  // In whole minutes, or there would be an event each second.
  for (protocol::GpuView& gpu : event.gpus) {
    if (gpu.idle) gpu.idle = std::chrono::floor<std::chrono::minutes>(*gpu.idle);
  }
  return event;
}

// ---- Both

void Views::each_listed(const WaitExplainer& explainer, bool bookings_first, const size_t& room,
                        const Visitor& visit) const {
  const JobTable& table = parts_.table;
  for (const auto& [id, job] : table.bookings()) {
    if (job->is<Blocked>() && bookings_first) visit(*job, nullptr);
  }
  for (const auto& [parent, queue] : explainer.queues()) {
    for (const WaitEstimate& estimate : queue.review.queue) visit(table.at(estimate.id), &estimate);
  }
  for (auto next = table.blocked().begin(); next != table.blocked().end() && room > 0; ++next) {
    if (!next->second->is_booking() || !bookings_first) visit(*next->second, nullptr);
  }
  for (const auto& [id, job] : table.leased()) visit(*job, nullptr);
}

void Views::add_folded(const protocol::OverviewRequest& request, UserId caller,
                       WaitExplainer& explainer, protocol::Overview& overview) const {
  struct Row {
    const Job* job = nullptr;     ///< Or a sweep.
    const Job* waiter = nullptr;  ///< The job itself or the sweep's next task, if it is queued.
    const WaitEstimate* estimate = nullptr;
    std::vector<const Job*> running;
  };
  std::vector<Row> rows;
  std::unordered_map<JobId, std::optional<size_t>> row_of_sweep;
  const auto add = [&](const Job& job, const WaitEstimate* estimate) {
    // Jobs that are asked for by id stand for themselves.
    const Job* sweep = request.only.jobs.empty() ? parts_.table.find(job.sweep_id) : nullptr;
    std::optional<size_t> position;
    if (const auto known = sweep != nullptr ? row_of_sweep.find(sweep->id) : row_of_sweep.end();
        known != row_of_sweep.end()) {
      position = known->second;
    } else if (job.is_announced() && request.only.has(outline(job), caller)) {
      position = rows.size();
      rows.push_back({sweep != nullptr ? sweep : &job, job.is_queued() ? &job : nullptr, estimate});
    }
    if (sweep != nullptr) row_of_sweep.try_emplace(sweep->id, position);
    if (position && job.has_lease()) rows[*position].running.push_back(&job);
  };
  each_listed(explainer, false, kWholeQueue, add);
  std::stable_sort(rows.begin(), rows.end(), [caller](const Row& a, const Row& b) {
    return std::pair(a.job->uid != caller, a.running.empty()) <
           std::pair(b.job->uid != caller, b.running.empty());
  });
  constexpr int kMostRows = 200;
  int room = std::clamp(request.most_queued.value_or(kMostRows), 0, kMostRows);
  for (const Row& row : rows) {
    if (row.running.empty() && room-- <= 0) continue;
    protocol::JobView& view = overview.jobs.emplace_back(plain_job(*row.job));
    if (row.running.empty()) {
      view.state = JobState::kQueued;
      // A task that follows another of its sweep is plainly behind that.
      const bool follows = view.sweep && overview.jobs.size() > 1 &&
                           overview.jobs.end()[-2].sweep == view.sweep &&
                           overview.jobs.end()[-2].state == JobState::kQueued;
      add_wait(*row.waiter, row.estimate, explainer,
               follows ? Wording::kNamed : Wording::kForOneJob, view);
    } else if (row.job->is_sweep()) {
      view.reason.clear();
      for (const Job* task : row.running) {
        for (const int gpu : outline(*task).gpus) view.gpus.push_back(gpu);
      }
    } else {
      view.reason = parts_.warnings.text_for(view.id);
    }
  }
  overview.unlisted = std::max(-room, 0);
}

std::string Views::encoded_overview(const protocol::OverviewRequest& request, UserId caller,
                                    const protocol::Freshness& freshness, bool is_locked) const {
  const bool as_table = request.table;
  const JobTable& table = parts_.table;
  size_t room = request.most_queued ? std::max(*request.most_queued, 0) : kWholeQueue;
  const protocol::JobSelection& only = request.only;
  WaitExplainer explainer =
      parts_.scheduler.explain(request.folded || only.is_narrow() ? kWholeQueue : room);
  protocol::Overview overview{.gpus = gpu_views(explainer.queues().at(0).pool, freshness.stale),
                              .simulated = parts_.gpus.simulated(),
                              .fence = can_fence(),
                              .lock = is_locked,
                              .queued = table.blocked().size() + parts_.scheduler.queued(),
                              .host = host_view_of(explainer.queues().at(0).pool),
                              .freshness = freshness,
                              .last_error = parts_.scheduler.pause_reason()};
  if (request.folded) {
    add_folded(request, caller, explainer, overview);
    return protocol::encode_reply(overview);
  }

  const size_t count = std::min(room, overview.queued);
  const auto produce = [&](const protocol::Stream<protocol::JobView>::Take& take) {
    std::string last_reason;
    const auto add = [&](const Job& job, const WaitEstimate* estimate) {
      if (!job.is_announced() || (job.is_queued() && room == 0)) return;
      protocol::JobView view = as_table ? outline(job) : plain_job(job);
      if (!only.has(view, caller)) return;
      if (job.is_queued()) {
        --room;
        add_wait(job, estimate, explainer, as_table ? Wording::kNameless : Wording::kNamed, view);
      }
      if (request.most_queued) add_plan(job, estimate, explainer, view);
      if (!as_table) return take(view);
      if (job.has_lease()) view.reason = parts_.warnings.text_for(job.id);
      // The table gives a reason once for a run of jobs that share it.
      if (view.reason == last_reason) {
        view.reason.clear();
      } else {
        last_reason = view.reason;
      }
      take(view);
    };
    // A long queue would otherwise leave no room for the bookings.
    each_listed(explainer, request.most_queued.has_value(), room, add);
  };
  if (!as_table)
    return protocol::encode_overview(overview, protocol::Stream<protocol::JobView>{count, produce});
  const auto produce_rows = [&, now = parts_.clock.now().wall](const auto& take) {
    produce([&](const protocol::JobView& view) { take(protocol::status_row(view, now)); });
  };
  return protocol::encode_overview(overview, protocol::Stream<std::string>{count, produce_rows});
}

}  // namespace gl::daemon
