#include "daemon/scheduling/waiting_clients.h"

#include "daemon/jobs/grant.h"
#include "protocol/view_text.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// How long a waiter is left without a word while the driver checks its GPUs.
constexpr Duration kSilentWait = 500ms;
/// How long a job that would not wait still waits for the memory of the job before it.
constexpr Duration kLongestRelease = 15s;
/// How long it waits for the backlog, which may show that a job's processes have gone.
constexpr Duration kLongestBacklog = 2s;
constexpr Duration kUpdateInterval = 100ms;

}  // namespace

void WaitingClients::on_change(const JobChange& change) {
  const Job& job = change.job;
  if (!job.rules().has_client) return;
  if (job.is<Arriving>()) {
    arrivals_.insert(job.id);
  } else {
    arrivals_.erase(job.id);
  }
  if (change.kind == JobChange::kResumed || !job.is<Arriving, Waiting>()) last_told_.erase(job.id);
}

void WaitingClients::after_pass() {
  answer_arrivals();
  if (parts_.scheduler.queued() > 0 && !updates_.is_set())
    updates_.after(kUpdateInterval, [this] { send_updates(); });
}

/// Before a job is told that it cannot start, the driver is asked again about each GPU that is in
/// its way for a reason other than a lease.
bool WaitingClients::is_ready_to_hear(const Job& job) {
  const GpuRequest& request = job.spec->gpus;
  const auto& arriving = std::get<Arriving>(job.status);
  if (!arriving.is_placed) return false;
  if (arriving.waits) {
    const Duration left = arriving.since + kSilentWait - parts_.clock.now().steady;
    if (left <= 0ms) return true;
    if (!second_look_.is_set())
      second_look_.after(left + 1ms, [this] { parts_.scheduler.reschedule(); });
  }
  if (parts_.scheduler.is_chosen(job.id)) return false;
  for (const PoolGpu& slot : parts_.inventory.pool_of(job.parent).gpus) {
    const bool in_doubt = request.accepts(*slot.reading)
                              ? (!slot.usable && slot.state != GpuState::kDrained) ||
                                    (request.share && slot.unbooked > 0)
                              : request.memory > 0 && slot.reading->background > 0;
    if (in_doubt && !parts_.gpus.check(*slot.reading, job.first_reading, {})) return false;
  }
  return true;
}

void WaitingClients::answer_arrivals() {
  std::vector<JobId> ready;
  std::copy_if(arrivals_.begin(), arrivals_.end(), std::back_inserter(ready),
               [this](JobId id) { return is_ready_to_hear(parts_.table.at(id)); });
  if (ready.empty()) return;
  WaitExplainer explainer = parts_.scheduler.explain(kUsualHorizon, ready);
  // An answer changes jobs, after which the explanations would no longer be valid.
  std::vector<std::tuple<protocol::Queued, Verdict, bool>> places;
  for (const JobId id : ready) {
    const WaitEstimate& estimate = *explainer.find(id);
    if (estimate.verdict == Verdict::kStart && !parts_.scheduler.is_chosen(id)) {
      // GPUs came free during this pass.
      second_look_.after(1ms, [this] { parts_.scheduler.reschedule(); });
    } else {
      places.emplace_back(place_of(id, explainer), estimate.verdict,
                          explainer.is_due_now(estimate));
    }
  }
  for (const auto& [place, verdict, is_due_now] : places) {
    if (arrivals_.contains(place.job)) answer(place, verdict, is_due_now);
  }
}

protocol::Queued WaitingClients::place_of(JobId id, WaitExplainer& explainer) const {
  const WaitEstimate& estimate = *explainer.find(id);
  return {.job = id,
          .place = estimate.place,
          .reason = explainer.reason(parts_.table.at(id), estimate),
          .simulated = parts_.gpus.simulated(),
          .expected = explainer.expectation(estimate)};
}

/// A job without --wait still waits for GPUs that it has been given, as while filler is being
/// preempted. Returns whether this job is to wait.
bool WaitingClients::await_own_gpus(const protocol::Queued& place, Verdict verdict,
                                    Duration waited) {
  const Duration most = parts_.config.policy.preempt_grace + kLongestRelease;
  if (verdict != Verdict::kStaggered && (verdict != Verdict::kPreempting || waited >= most))
    return false;
  const JobClient* client = parts_.engine.client_of(place.job);
  if (client != nullptr && waited >= kSilentWait &&
      (client->wants_updates() || !last_told_.contains(place.job)))
    send_place(place.job, {.reason = place.reason, .expected = place.expected});
  if (!second_look_.is_set())
    second_look_.after(kSilentWait, [this] { parts_.scheduler.reschedule(); });
  return true;
}

void WaitingClients::answer(const protocol::Queued& place, Verdict verdict, bool is_due_now) {
  const JobId id = place.job;
  const Job& job = parts_.table.at(id);
  const auto& arriving = std::get<Arriving>(job.status);
  if (arriving.waits) {
    parts_.engine.send(id, event::Announced{});
    return send_place(id, place);
  }
  const Duration waited = parts_.clock.now().steady - arriving.since;
  if (await_own_gpus(place, verdict, waited)) return;
  // Its GPUs may be those of a job that has just ended, as in `run a; run b`.
  const Duration patience = is_due_now ? kLongestRelease : 1s;
  if (parts_.releases.any_younger_than(patience) && waited < patience) {
    // It has no place in the queue to be told of, only the reason.
    const JobClient* client = parts_.engine.client_of(id);
    if (client != nullptr && client->wants_updates() && waited > kSilentWait)
      send_place(id, {.reason = place.reason});
    return;  // Each look at that job's GPUs is followed by a pass.
  }
  if (waited < kLongestBacklog && parts_.backlog.has_work_for(job.uid))
    return second_look_.after(5ms, [this] { parts_.scheduler.reschedule(); });
  const char* noun = parts_.gpus.simulated() ? "simulated GPU" : "GPU";
  const bool lacks_gpus =
      job.spec->gpus.count > 0 && verdict != Verdict::kHostBooked && verdict != Verdict::kHostKept;
  parts_.engine.send(
      id, event::Refused{
              {Code::kBusy,
               formatted("cannot {} now: {}; add --wait to queue",
                         lacks_gpus ? "have " + counted(job.spec->gpus.count, noun) : "start",
                         place.reason)}});
}

void WaitingClients::send_place(JobId id, protocol::Queued place) {
  JobClient* client = parts_.engine.client_of(id);
  if (client == nullptr || !client->is_open() || client->is_behind()) return;
  const auto start = place.expected.start;
  const std::string update =
      formatted("{} {} {}", place.place, place.reason,
                start ? protocol::time_until(*start, parts_.clock.now().wall) : "");
  const std::string last = std::exchange(last_told_[id], update);
  if (update == last) return;
  if (last.empty() && parts_.table.at(id).spec->gpus.count > 0)
    place.files = device_files(parts_.gpus, parts_.config);
  client->tell(place);
}

void WaitingClients::send_updates() {
  std::vector<JobId> watching;
  for (const auto& [id, job] : parts_.table.with_clients()) {
    const JobClient* client = parts_.engine.client_of(id);
    if (job->is<Waiting>() && client != nullptr && client->wants_updates()) watching.push_back(id);
  }
  if (watching.empty()) return;
  WaitExplainer explainer = parts_.scheduler.explain(kUsualHorizon, watching);
  for (const JobId id : watching) send_place(id, place_of(id, explainer));
}

}  // namespace gl::daemon
