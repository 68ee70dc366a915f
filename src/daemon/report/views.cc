#include "daemon/report/views.h"

#include <algorithm>

#include "daemon/report/job_view.h"
#include "daemon/report/plan.h"

namespace gl::daemon {
namespace {

Strings uuids_in(const GpuSet& gpus, const Pool& pool) {
  Strings uuids;
  for (size_t i = 0; i < pool.gpus.size(); ++i) {
    if (gpus[i]) uuids.push_back(pool.gpus[i].reading->names.uuid);
  }
  return uuids;
}

}  // namespace

std::optional<Duration> Views::limit_of(const Job& job) const {
  if (!job.has_lease()) return std::nullopt;
  if (job.is_booking()) return job.booked_time().second;
  const Job* outer = parts_.table.find(job.parent);
  const auto outer_limit = outer != nullptr ? limit_of(*outer) : std::nullopt;
  if (!job.terms.time_limit || !job.attempt->started_at) return outer_limit;
  return std::min(*job.attempt->started_at + *job.terms.time_limit, outer_limit.value_or(kNever));
}

/// Where and until when the forecast has the job, for drawing it.
void Views::add_plan(const Job& job, const WaitEstimate* estimate, const WaitExplainer& explainer,
                     protocol::JobView& view) const {
  view.limit_at = limit_of(job);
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
  for (const auto* ids : {&conditions.after, &conditions.after_any, &conditions.after_failure}) {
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

protocol::Plan Views::plan() const {
  return plan_of(parts_.scheduler.explain(kWholeQueue), parts_.table, parts_.clock.now().wall);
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
      booking.until = limit_of(job);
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

}  // namespace gl::daemon
