#include "daemon/scheduling/scheduler_service.h"

#include <algorithm>

#include "daemon/runtime/log.h"
#include "daemon/scheduling/run_history.h"
#include "daemon/scheduling/short_gpus.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// A check this recent serves the next job too, so that a hand-off needs only that of the release.
constexpr Duration kRecentCheck = 50ms;
constexpr Duration kPauseAfterFailure = 2s;

bool is_absent(const PoolGpu& slot) {
  return slot.state == GpuState::kOutside || slot.state == GpuState::kUnknown || slot.reading->lost;
}

}  // namespace

SchedulerService::SchedulerService(Parts parts) : parts_(std::move(parts)), pause_(parts_.clock) {
  scheduler_for(0);
}

Result<> SchedulerService::load(store::Store& store) {
  const auto promise = load_facts<Promise>(store);
  if (!promise) return pass_on(promise);
  if (!promise->empty()) saved_promise_ = promise->begin()->second.job;
  if (parts_.table.find(saved_promise_) != nullptr)
    schedulers_.at(0).restore_promise(saved_promise_);
  return {};
}

void SchedulerService::save_promise() {
  const JobId id = machine().promised();
  if (std::exchange(saved_promise_, id) != id)
    parts_.journal.put_fact(Promise::kSubject, Promise{id});
}

// ---- Keeping the queues

void SchedulerService::on_change(const JobChange& change) {
  const Job& job = change.job;
  switch (change.kind) {
    case JobChange::kEnqueued: enqueue(job); break;
    case JobChange::kGranted: return dequeue(job, true);
    case JobChange::kDequeued:
    case JobChange::kDiscarded:
    case JobChange::kAttemptEnded: dequeue(job, false); break;
    case JobChange::kAdded:
      if (!job.is_booking()) return;
      break;
    // Filler that was leaving by itself may linger, and must be preempted after all.
    case JobChange::kProgressed:
      if (!job.spec->preemptible) return;
      break;
    case JobChange::kAway: schedulers_.at(job.parent).set_away(job.id); break;
    case JobChange::kResumed:
      if (Scheduler* scheduler = scheduler_with(job)) scheduler->set_suspended(job.id, false);
      break;
    case JobChange::kAdjusted:
      if (Scheduler* scheduler = scheduler_with(job)) scheduler->update(waiter_for(job));
      break;
    case JobChange::kStartFailed: pause(change.detail); break;
    case JobChange::kPlaced: break;
    default: return;
  }
  reschedule();
}

Waiter SchedulerService::waiter_for(const Job& job) const {
  const auto* arriving = std::get_if<Arriving>(&job.status);
  const Duration grace = job.spec->grace.value_or(parts_.config.grace);
  return {.id = job.id,
          .uid = job.uid,
          .agent = job.spec->agent,
          .request = &job.spec->gpus,
          .length = job.terms.time_limit ? *job.terms.time_limit + grace : kNever,
          .since = job.attempt->carried.requeued_at.value_or(job.submitted_at),
          .priority = job.terms.priority,
          .promoted = job.promoted,
          .waits = arriving == nullptr || arriving->waits,
          .preemptible = job.spec->preemptible,
          .is_short = counts_as_short(job, parts_.config),
          .job_class = class_of(job),
          .behind = job.attempt->carried.behind,
          .host = job.spec->host};
}

Scheduler& SchedulerService::scheduler_for(JobId parent) {
  return schedulers_
      .try_emplace(parent, parts_.config.policy, parts_.accounts.shares(), parts_.run_times)
      .first->second;
}

Scheduler* SchedulerService::scheduler_with(const Job& job) {
  const auto found = schedulers_.find(job.parent);
  const bool has_it = found != schedulers_.end() && found->second.find(job.id) != nullptr;
  return has_it ? &found->second : nullptr;
}

// A queue may be explained before its next pass, so it is given here what a pass would give it.
void SchedulerService::enqueue(const Job& job) {
  Scheduler& scheduler = scheduler_for(job.parent);
  if (scheduler.size() == 0) scheduler.adapt(pool_of(job.parent).gpus);
  scheduler.set_background_paused(pause_reason().has_value());
  if (job.parent == 0 && !scheduler.queue().owners().contains(job.uid))
    scheduler.set_cap(job.uid, parts_.accounts.limits_of(job.uid).gpus);
  scheduler.add(waiter_for(job), parts_.plan_clock.now());
  if (job.is<Away>()) scheduler.set_away(job.id);
}

void SchedulerService::dequeue(const Job& job, bool started) {
  Scheduler* scheduler = scheduler_with(job);
  if (scheduler == nullptr) return;
  scheduler->remove(job.id, started, parts_.plan_clock.now());
  if (job.parent != 0 && scheduler->size() == 0) schedulers_.erase(job.parent);
}

void SchedulerService::update_waiters() {
  for (const auto& [id, job] : parts_.table.all()) {
    if (job.is_in_queue()) schedulers_.at(job.parent).update(waiter_for(job));
  }
}

void SchedulerService::adapt_to_gpus() { schedulers_.at(0).adapt(pool_of(0).gpus); }

void SchedulerService::pause(const std::string& reason) {
  if (std::exchange(pause_reason_, reason) != reason) log("starts are paused: {}", reason);
  pause_.after(kPauseAfterFailure, [this] { reschedule(); });
}

Registration SchedulerService::keep_back(JobFilter filter) {
  const auto on_release = [this](const JobFilter* released) {
    delete released;
    reschedule();
  };
  const std::shared_ptr<JobFilter> kept(new JobFilter(std::move(filter)), on_release);
  std::erase_if(kept_back_, [](const auto& earlier) { return earlier.expired(); });
  kept_back_.push_back(kept);
  return kept;
}

// ---- A pass

void SchedulerService::reschedule() {
  if (std::exchange(pass_is_due_, true)) return;
  parts_.clock.post([this] {
    // First, so that the GPU of a job that has just ended is chosen, and one check serves both.
    parts_.releases.advance();
    if (pass_is_due_) pass();
  });
}

void SchedulerService::pass() {
  pass_is_due_ = false;
  if (parts_.gpus.gpus().empty() && !parts_.gpus.is_offline()) return;
  const std::map<JobId, Duration> chosen_before = std::exchange(chosen_, {});
  reviews_.clear();
  if (machine().queue().size() == 0) absences_.clear();
  inner_host_waiters_.clear();
  // The machine's comes last, as the others have GPUs that idle. A start can remove a queue.
  for (auto next = schedulers_.upper_bound(0); next != schedulers_.end();) {
    const JobId parent = next->first;
    if (has_work(parent)) serve(parent, chosen_before);
    next = schedulers_.upper_bound(parent);
  }
  if (has_work(0)) serve(0, chosen_before);
  parts_.after_pass();
}

bool SchedulerService::has_work(JobId parent) const {
  // Filler is preempted ahead of a booking.
  if (parent == 0) return machine().size() > 0 || !parts_.table.bookings().empty();
  const Job* outer = parts_.table.find(parent);
  return outer != nullptr && outer->has_lease() &&
         (outer->kind != JobKind::kReservation || !outer->is_ending());
}

// Most outside use is someone's quick test. If the GPUs that are kept for a waiter went to other
// jobs meanwhile, a second of it could cost that waiter a day.
Pool SchedulerService::pool_of(JobId parent) const {
  Pool pool = parts_.inventory.pool_of(parent);
  if (parent != 0) return pool;
  for (const JobId id : inner_host_waiters_) {
    const Job* job = parts_.table.find(id);
    if (job == nullptr || !job->is_in_queue()) continue;
    const Duration now = parts_.plan_clock.now();
    pool.neighbours.push_back({.id = id,
                               .started = now,
                               .due = std::min(now + waiter_for(*job).length, kNever),
                               .host = parts_.host.booked_by(*job, 0)});
  }
  if (parts_.gpus.last_error()) return pool;
  const Absence new_one{parts_.clock.now().steady, machine().kept_for()};
  for (PoolGpu& slot : pool.gpus) {
    slot.expected_back = slot.reading->squeezed;
    if (slot.expected_back || !is_absent(slot)) continue;
    const auto known = absences_.find(slot.reading->names.uuid);
    const Absence& absence = known != absences_.end() ? known->second : new_one;
    slot.expected_back = absence.waiter != 0 && absence.waiter == new_one.waiter &&
                         new_one.since - absence.since < parts_.config.policy.first_earmark;
  }
  return pool;
}

void SchedulerService::note_absences(const Pool& pool) {
  if (parts_.gpus.last_error()) return;
  for (const PoolGpu& slot : pool.gpus) {
    const std::string& uuid = slot.reading->names.uuid;
    if (slot.reading->squeezed) continue;
    if (is_absent(slot)) {
      absences_.try_emplace(uuid, Absence{parts_.clock.now().steady, machine().kept_for()});
    } else {
      absences_.erase(uuid);
    }
  }
}

Decisions SchedulerService::decide(JobId parent, const Pool& pool, Duration now) {
  Scheduler& scheduler = schedulers_.at(parent);
  scheduler.set_background_paused(pause_reason().has_value());
  if (parent == 0) {
    note_absences(pool);
    for (const auto& [uid, owner] : scheduler.queue().owners())
      scheduler.set_cap(uid, parts_.accounts.limits_of(uid).gpus);
  }
  // Only a waiter that would take or keep GPUs is checked for Ctrl-Z, as that costs system calls.
  const auto skip_if_suspended = [&](JobId id) {
    const Job& job = parts_.table.at(id);
    if (!job.is<Waiting>() || !job.attempt->is_supervised) return false;
    const auto supervisor = parts_.processes.inspect(job.attempt->supervisor.pid);
    if (!supervisor || !supervisor->stopped) return false;
    scheduler.set_suspended(id, true);
    return true;
  };
  for (;;) {
    Decisions decisions = scheduler.decide(pool, now);
    bool again = false;
    for (const JobId id : decisions.idle_for) again = skip_if_suspended(id) || again;
    for (const Start& start : decisions.delayed) again = skip_if_suspended(start.id) || again;
    for (const Start& start : decisions.starts) again = skip_if_suspended(start.id) || again;
    if (!again) return decisions;
  }
}

/// Each of its GPUs must have been checked since its request, and about when it was chosen or
/// later.
bool SchedulerService::is_ready_to_start(const Job& job, const Start& start, const Pool& pool,
                                         Duration since) {
  const auto keeps_it_back = [&job](const std::weak_ptr<JobFilter>& kept) {
    const auto filter = kept.lock();
    return filter && (*filter)(job);
  };
  const auto is_checked = [&](size_t gpu) {
    return parts_.gpus.check(*pool.gpus[gpu].reading, job.first_reading, since - kRecentCheck);
  };
  const auto* arriving = std::get_if<Arriving>(&job.status);
  return std::none_of(kept_back_.begin(), kept_back_.end(), keeps_it_back) &&
         std::all_of(start.gpus.begin(), start.gpus.end(), is_checked) &&
         (arriving == nullptr || arriving->is_placed);
}

void SchedulerService::serve(JobId parent, const std::map<JobId, Duration>& chosen_before) {
  const Pool pool = pool_of(parent);
  const Duration steady_now = parts_.clock.now().steady;
  const Duration now = parts_.plan_clock.from_steady(steady_now);
  const Decisions decisions = decide(parent, pool, now);
  if (decisions.review_at < kNever) {
    reviews_.try_emplace(parent, parts_.clock)
        .first->second.after(decisions.review_at - now + 1ms, [this] { reschedule(); });
  }
  // A chosen job that is not ready yet keeps its GPUs, so the jobs behind it cannot take them.
  const auto is_ready = [&](const Start& start) {
    const Duration since =
        chosen_before.contains(start.id) ? chosen_before.at(start.id) : steady_now;
    if (is_ready_to_start(parts_.table.at(start.id), start, pool, since)) return true;
    chosen_[start.id] = since;
    if (parent != 0) inner_host_waiters_.insert(start.id);
    return false;
  };
  if (parent != 0)
    inner_host_waiters_.insert(decisions.awaiting_host.begin(), decisions.awaiting_host.end());
  std::vector<Preemption> preemptions = decisions.preemptions;
  for (const DelayedStart& start : decisions.delayed) {
    for (const JobId id : start.filler) {
      if (!parts_.table.at(id).is_ending() && is_ready(start))
        preemptions.push_back({id, start.id});
    }
  }
  std::vector<std::pair<JobId, std::vector<const Gpu*>>> grants;
  for (const Start& start : decisions.starts) {
    if (!is_ready(start)) continue;
    grants.push_back({start.id, {}});
    for (const size_t gpu : start.gpus) grants.back().second.push_back(pool.gpus[gpu].reading);
  }
  for (const auto& [filler, waiter] : preemptions)
    parts_.engine.stop(filler, StopCause::kPreempted, formatted("preempted by job {}", waiter));
  for (const auto& [id, gpus] : grants) {
    const Job* job = parts_.table.find(id);
    if (job == nullptr || !job->is_in_queue()) continue;
    std::vector<GpuNames> names;
    for (const Gpu* gpu : gpus) names.push_back(gpu->names);
    parts_.engine.grant(id, std::move(names), parts_.host.choose_cores(*job, gpus));
  }
}

// ---- Looking

WaitExplainer SchedulerService::explain(size_t most, const std::vector<JobId>& also) const {
  std::map<JobId, WaitExplainer::Queue> queues;
  const Duration now = parts_.plan_clock.now();
  for (const auto& [parent, scheduler] : schedulers_) {
    // What is left of the queue of a reservation that has ended is being cancelled.
    if (parent != 0 && parts_.table.find(parent) == nullptr) continue;
    auto& [pool, review] = queues[parent];
    pool = pool_of(parent);
    review = scheduler.review(pool, now, most, also);
  }
  return {{parts_.plan_clock, parts_.config, parts_.table, parts_.gpus, parts_.inventory, machine(),
           parts_.name_of},
          std::move(queues)};
}

std::pair<Duration, JobId> SchedulerService::leeway(const Job& job) const {
  const auto found = schedulers_.find(job.parent);
  if (found == schedulers_.end()) return {kNever, 0};
  return found->second.leeway(pool_of(job.parent), job.id, parts_.plan_clock.now());
}

BookingOffer SchedulerService::offer(const Job& booking) {
  adapt_to_gpus();
  BookingOffer offer =
      machine().offer(pool_of(0), parts_.inventory.booking_of(booking), parts_.plan_clock.now());
  if (offer.earliest < kNever) offer.earliest += parts_.plan_clock.drift();
  return offer;
}

Strings SchedulerService::bookings_at_risk() const {
  Strings risks;
  if (parts_.table.bookings().empty()) return risks;
  const WaitExplainer explainer = explain(0);
  for (const auto& [id, booking] : parts_.table.bookings()) {
    if (const std::string risk = explainer.risk_to(*booking); !risk.empty())
      risks.push_back(formatted("booking {} ({}) cannot be kept as things stand: {}", id,
                                parts_.name_of(booking->uid), risk));
  }
  return risks;
}

size_t SchedulerService::queued() const {
  size_t count = 0;
  for (const auto& [parent, scheduler] : schedulers_) count += scheduler.size();
  return count;
}

std::optional<std::string> SchedulerService::pause_reason() const {
  if (const auto& error = parts_.journal.last_error()) return error->message;
  if (pause_.is_set()) return pause_reason_;
  return std::nullopt;
}

}  // namespace gl::daemon
