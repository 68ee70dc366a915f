#include "daemon/dispatcher.h"

#include <algorithm>

#include "daemon/grant.h"
#include "daemon/log.h"
#include "launch/placement.h"
#include "os/clock.h"
#include "os/process_tree.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

using launch::kFirstPort;
using launch::kPortCount;

/// A check this recent serves the next job too, so that a hand-off needs only that of the release.
constexpr Duration kRecentCheck = 50ms;
/// How long a waiter is left without a word while the driver checks its GPUs.
constexpr Duration kSilentWait = 500ms;
/// How long a job that would not wait still waits for the memory of the job before it.
constexpr Duration kLongestRelease = 15s;
constexpr Duration kUpdateInterval = 100ms;
constexpr Duration kPauseAfterFailure = 2s;
constexpr int kMostFailedStarts = 3;

bool is_suspended(const LiveJob& job) {
  const auto supervisor = os::inspect_process(job.supervisor.pid);
  return supervisor && supervisor->stopped;
}

}  // namespace

Dispatcher::Dispatcher(Loop& loop, Parts parts, std::function<void(LiveJob&)> on_start)
    : loop_(loop),
      parts_(parts),
      on_start_(std::move(on_start)),
      updates_(loop),
      second_look_(loop),
      pause_(loop),
      next_port_(static_cast<int>(os::new_mark() % kPortCount)) {}

void Dispatcher::enqueue(LiveJob& job, os::Fd process) {
  job.announced = false;
  if (!job.waits) parts_.ledger.lines().update(job);
  newcomers_.insert(job.id);
  job.reading = parts_.monitor.next_reading();
  job.placed = job.cgroup.empty();
  if (!job.placed) {
    parts_.containment.place(
        job, std::move(process), job.tracking().callers_cgroup,
        [this, handle = job.handle()](const Result<>& placed) { on_placed(handle, placed); });
  }
  parts_.users.name(job.uid);
  loop_.post([this] { parts_.releases.hurry(); });
  reschedule();
}

void Dispatcher::on_placed(const JobHandle& handle, const Result<>& placed) {
  LiveJob* job = parts_.ledger.find(handle);
  if (job == nullptr) return;
  if (!placed && placed.error().code == Code::kCancelled)
    return parts_.lifecycle.reject(*job, placed.error());
  if (!placed) {
    // The kernel keeps some processes out of new cgroups, such as real-time ones.
    log("job {} runs with no fence: {}", job->id, placed.error().message);
    parts_.containment.discard(std::exchange(job->cgroup, {}));
  }
  job->placed = true;
  reschedule();
}

// ---- Deciding

void Dispatcher::reschedule() {
  if (std::exchange(pass_is_due_, true)) return;
  loop_.post([this] {
    // First, so that the GPU of a job that has just ended is chosen, and one check serves both.
    parts_.releases.advance();
    if (pass_is_due_) pass();
  });
}

void Dispatcher::pass() {
  pass_is_due_ = false;
  if (parts_.monitor.gpus().empty() && !parts_.monitor.is_offline()) return;
  const std::map<JobId, Duration> chosen_before = std::exchange(chosen_, {});
  hold_ends_.clear();
  auto& schedulers = parts_.ledger.lines().schedulers();
  bool anyone_waits = false;
  // A start can remove a scheduler.
  for (auto next = schedulers.begin(); next != schedulers.end();) {
    const JobId parent = next->first;
    if (next->second.queue().size() > 0) {
      anyone_waits = true;
      serve(parent, chosen_before);
    }
    next = schedulers.upper_bound(parent);
  }
  greet_newcomers();
  if (anyone_waits && !updates_.is_set())
    updates_.after(kUpdateInterval, [this] { send_updates(); });
}

/// Each of its GPUs must have been checked since its request, and about when it was chosen or
/// later.
bool Dispatcher::is_ready_to_start(const LiveJob& job, const Start& start, const Pool& pool,
                                   Duration since) {
  return std::all_of(start.gpus.begin(), start.gpus.end(),
                     [&](size_t card) {
                       return parts_.monitor.check(*pool.gpus[card].reading, job.reading,
                                                   since - kRecentCheck);
                     }) &&
         job.placed;
}

/// Before a job is told that it cannot start, whatever stands in its way besides leases is checked.
bool Dispatcher::is_ready_to_hear(const LiveJob& job) {
  const GpuRequest& request = job.spec->gpus;
  if (!job.placed) return false;
  const Duration left = job.submitted_at + kSilentWait - os::wall_time();
  if (job.waits && left <= 0ms) return true;
  if (job.waits && !second_look_.is_set()) second_look_.after(left + 1ms, [this] { reschedule(); });
  if (chosen_.contains(job.id)) return false;
  for (const PoolGpu& card : parts_.pools.pool_of(job.parent).gpus) {
    const bool in_doubt = request.accepts(*card.reading)
                              ? (!card.usable && card.state != GpuState::kDrained) ||
                                    (request.share && card.unbooked > 0)
                              : request.memory > 0 && card.reading->background > 0;
    if (in_doubt && !parts_.monitor.check(*card.reading, job.reading)) return false;
  }
  return true;
}

Scheduler& Dispatcher::prepared_scheduler(JobId parent) {
  Scheduler& scheduler = parts_.ledger.lines().schedulers().at(parent);
  if (parent != 0) return scheduler;
  scheduler.set_background_paused(pause_.is_set() || parts_.ledger.last_error());
  for (const auto& [uid, owner] : scheduler.queue().owners())
    scheduler.set_cap(uid, parts_.accounts.limits_of(uid).gpus);
  return scheduler;
}

/// Only a waiter that would take or keep GPUs is checked for Ctrl-Z, as that costs system calls.
Decisions Dispatcher::decide(JobId parent, const Pool& pool, Duration now) {
  Scheduler& scheduler = prepared_scheduler(parent);
  const auto skip_if_suspended = [&](JobId id) {
    const LiveJob& job = parts_.ledger.jobs().at(id);
    const bool suspended = job.kind == JobKind::kForeground && job.announced && is_suspended(job);
    if (suspended) scheduler.set_suspended(id, true);
    return suspended;
  };
  for (;;) {
    Decisions decisions = scheduler.decide(pool, now);
    bool again = decisions.keeps_gpus && skip_if_suspended(decisions.first);
    for (const Start& start : decisions.starts) again = skip_if_suspended(start.id) || again;
    if (!again) return decisions;
  }
}

void Dispatcher::serve(JobId parent, const std::map<JobId, Duration>& chosen_before) {
  const Pool pool = parts_.pools.pool_of(parent);
  const Duration monotonic_now = os::monotonic_time();
  const Duration now = parts_.ledger.lines().from_monotonic(monotonic_now);
  const Decisions decisions = decide(parent, pool, now);
  if (decisions.earmark_ends) {
    hold_ends_.try_emplace(parent, loop_)
        .first->second.after(*decisions.earmark_ends - now + 1ms, [this] { reschedule(); });
  }
  std::vector<std::pair<JobHandle, std::vector<GpuNames>>> starts;
  for (const Start& decided : decisions.starts) {
    const LiveJob& job = parts_.ledger.jobs().at(decided.id);
    // One that is not ready yet keeps the GPUs that it was given from those behind it.
    const Duration since =
        chosen_before.contains(job.id) ? chosen_before.at(job.id) : monotonic_now;
    if (!is_ready_to_start(job, decided, pool, since)) {
      chosen_[job.id] = since;
      continue;
    }
    starts.push_back({job.handle(), {}});
    for (const size_t card : decided.gpus)
      starts.back().second.push_back(pool.gpus[card].reading->names);
  }
  for (const auto& [handle, cards] : starts) {
    if (LiveJob* job = parts_.ledger.find(handle)) start(*job, cards, monotonic_now);
  }
}

Prospects Dispatcher::review(size_t most, const std::vector<JobId>& also) {
  std::map<JobId, Prospects::Reviewed> lines;
  const Duration now = parts_.ledger.lines().now();
  for (auto& [parent, scheduler] : parts_.ledger.lines().schedulers()) {
    auto& [pool, review] = lines[parent];
    pool = parts_.pools.pool_of(parent);
    decide(parent, pool, now);
    review = scheduler.review(pool, now, most, also);
  }
  return {{parts_.ledger, parts_.monitor, parts_.pools, parts_.users}, std::move(lines)};
}

std::pair<Duration, JobId> Dispatcher::leeway(const Job& job) {
  if (!parts_.ledger.lines().schedulers().contains(job.parent)) return {kNever, 0};
  return prepared_scheduler(job.parent)
      .leeway(parts_.pools.pool_of(job.parent), job.id, parts_.ledger.lines().now());
}

// ---- Starting

void Dispatcher::start(LiveJob& job, const std::vector<GpuNames>& cards, Duration monotonic_now) {
  parts_.ledger.mark_running(job);
  job.gpus = cards;
  job.reason.clear();
  job.started_at = os::wall_time();
  job.port = pick_port();
  if (job.terms.time_limit) job.limit_due = monotonic_now + *job.terms.time_limit;
  job.announced = true;
  parts_.releases.note_start(job);
  const JobHandle handle = job.handle();
  (void)parts_.lock.update();
  if (job.has_client()) {
    start_attended(job);
  } else if (job.kind != JobKind::kBackground) {
    (void)parts_.ledger.save(job);
    send_grant(job);
  } else if (const auto started = start_background(job); !started) {
    pause(job, started.error());
  }
  if (parts_.ledger.find(handle) == nullptr || job.phase != Phase::kCommand) return;
  parts_.lifecycle.watch_time_limit(job);
  log("job {} of {} started on GPU {}: {}", job.id, parts_.users.name(job.uid),
      join(job.gpus, ",", [](const GpuNames& gpu) { return std::to_string(gpu.index); }),
      shorten(job.spec->command, 200));
  on_start_(job);
}

void Dispatcher::adopt(LiveJob& job, const std::vector<GpuNames>& cards) {
  start(job, cards, os::monotonic_time());
}

void Dispatcher::start_attended(LiveJob& job) {
  job.fenced = !job.cgroup.empty() && parts_.containment.can_fence(parts_.monitor.gpus());
  // Stored before it is fenced: a fence cannot be taken back, and `resume` adds a missing one.
  auto ready = parts_.ledger.save(job);
  if (ready && job.fenced) ready = parts_.containment.fence(job, parts_.monitor.gpus());
  if (!ready) return parts_.lifecycle.reject(job, ready.error());
  send_grant(job);
}

// Nothing is stored yet. Its supervisor runs nothing until the start is on disk with that
// supervisor's name, so a crash before then leaves the job queued, and one after finds it.
Result<> Dispatcher::start_background(LiveJob& job) {
  const auto context = parts_.ledger.context_of(job);
  const auto output = output_path_of(job);
  if (!context || !output) {
    parts_.lifecycle.stop(job, JobState::kFailed,
                          (context ? output.error() : context.error()).message);
    return {};
  }
  job.output_path = *output;
  job.mark = os::new_mark();
  job.tracking().awaits_launch = true;
  if (parts_.containment.available()) {
    auto folder = parts_.containment.create_for(job);
    if (!folder) return fail(Code::kBusy, "{}", folder.error().message);
    job.cgroup = std::move(*folder);
    job.fenced = parts_.containment.can_fence(parts_.monitor.gpus());
  }
  if (auto fenced = job.fenced ? parts_.containment.fence(job, parts_.monitor.gpus()) : Result<>();
      !fenced)
    return fail(Code::kBusy, "{}", fenced.error().message);
  const auto connection = parts_.launcher.launch(job, (*context)->identity);
  if (!connection) return pass_on(connection);
  job.client = *connection;
  (*connection)->when_closed([this, handle = job.handle()] {
    LiveJob* still = parts_.ledger.find(handle);
    if (still == nullptr || still->supervisor.pid != 0 || still->phase != Phase::kCommand) return;
    pause(*still, {Code::kBusy, "the launcher did not start a supervisor"});
  });
  return {};
}

void Dispatcher::send_launch(LiveJob& job) {
  parts_.ledger.save_later(job);
  parts_.ledger.sync([this, handle = job.handle()](const Result<>& synced) {
    LiveJob* still = parts_.ledger.find(handle);
    if (still == nullptr) return;
    if (!synced && still->phase == Phase::kCommand) return pause(*still, synced.error());
    const auto client = still->client.lock();
    if (!client) return;
    const auto context = parts_.ledger.context_of(*still);
    if (!context || still->phase != Phase::kCommand)
      return client->send(protocol::encode_event(done_event(*still)));
    still->tracking().awaits_launch = false;
    client->send(
        protocol::encode_event(launch_for(*still, **context, parts_.monitor, parts_.config)));
  });
}

/// A full disk (kStorage) or a broken launcher (kBusy) must not fail one queued job after another,
/// nor one job's own trouble stop them all.
void Dispatcher::pause(LiveJob& job, const Error& error) {
  if (error.code != Code::kStorage && error.code != Code::kBusy &&
      ++failed_starts_[job.id] >= kMostFailedStarts) {
    failed_starts_.erase(job.id);
    return parts_.lifecycle.stop(job, JobState::kFailed, error.message);
  }
  if (std::exchange(pause_reason_, error.message) != error.message)
    log("starts are paused: {}", error.message);
  pause_.after(kPauseAfterFailure, [this] { reschedule(); });
  parts_.lifecycle.put_back(job);
}

std::optional<std::string> Dispatcher::pause_reason() const {
  if (const auto& last_error = parts_.ledger.last_error()) return last_error->message;
  if (pause_.is_set()) return pause_reason_;
  return std::nullopt;
}

void Dispatcher::resume(LiveJob& job) {
  if (job.state == JobState::kQueued) {
    parts_.ledger.lines().set_suspended(job, false);
    job.tracking().last_update.clear();
    return reschedule();
  }
  if (job.phase != Phase::kCommand) return;
  // Just after a restart, the GPUs are not known yet.
  if (parts_.monitor.gpus().empty()) {
    return job.tracking().recheck.after(kUpdateInterval, [this, handle = job.handle()] {
      if (LiveJob* still = parts_.ledger.find(handle)) resume(*still);
    });
  }
  if (!job.has_client()) return send_launch(job);
  // The last daemon may have died between storing the start and attaching the fence.
  if (job.fenced && os::count_device_filters(os::Cgroup(job.cgroup), os::FilterScope::kOwn) == 0U) {
    if (const auto fenced = parts_.containment.fence(job, parts_.monitor.gpus()); !fenced) {
      return parts_.lifecycle.stop(job, JobState::kFailed, fenced.error().message);
    }
  }
  send_grant(job);
}

void Dispatcher::send_grant(LiveJob& job) const {
  const auto client = job.client.lock();
  if (!client) return;
  if (job.kind == JobKind::kForeground)
    return client->send(protocol::encode_event(grant_for(job, parts_.monitor, parts_.config)));
  if (job.kind == JobKind::kExternal) {
    job.client.reset();
    return client->reply(protocol::encode_event(grant_for(job, parts_.monitor, parts_.config)));
  }
  protocol::LeaseReply reply{.lease = formatted("lease-{}", job.id)};
  for (const GpuNames& gpu : job.gpus) reply.ids.push_back(gpu.index);
  client->reply(protocol::encode_reply(reply));
}

int Dispatcher::pick_port() {
  std::set<int> taken;
  for (const JobId id : parts_.ledger.running()) taken.insert(parts_.ledger.jobs().at(id).port);
  for (int tries = 0; tries < kPortCount; ++tries) {
    const int port = kFirstPort + next_port_;
    next_port_ = (next_port_ + 1) % kPortCount;
    if (!taken.contains(port) && os::is_tcp_port_free(port)) return port;
  }
  return 0;
}

// ---- Telling those who wait

void Dispatcher::greet_newcomers() {
  std::erase_if(newcomers_, [this](JobId id) {
    const LiveJob* job = parts_.ledger.find(id);
    return job == nullptr || job->announced;
  });
  std::vector<JobId> ready;
  std::copy_if(newcomers_.begin(), newcomers_.end(), std::back_inserter(ready),
               [this](JobId id) { return is_ready_to_hear(parts_.ledger.jobs().at(id)); });
  if (ready.empty()) return;
  Prospects prospects = review(kUsualHorizon, ready);
  std::vector<std::pair<protocol::Queued, bool>> places;
  for (const JobId id : ready) {
    const WaitEstimate& estimate = *prospects.find(id);
    if (estimate.verdict == Verdict::kStart && !chosen_.contains(id)) {
      second_look_.after(1ms, [this] { reschedule(); });  // GPUs came free during this pass.
    } else {
      places.emplace_back(place_of(parts_.ledger.jobs().at(id), estimate, prospects),
                          estimate.start && *estimate.start <= parts_.ledger.lines().now());
    }
  }
  for (const auto& [place, due_now] : places)
    announce(parts_.ledger.jobs().at(place.job), place, due_now);
}

protocol::Queued Dispatcher::place_of(const LiveJob& job, const WaitEstimate& estimate,
                                      Prospects& prospects) const {
  return {.job = job.id,
          .place = estimate.place,
          .reason = prospects.reason(job, estimate),
          .simulated = parts_.monitor.simulated(),
          .expected = prospects.expectation(estimate)};
}

void Dispatcher::announce(LiveJob& job, const protocol::Queued& place, bool due_now) {
  if (job.waits) {
    job.announced = true;
    if (const auto saved = parts_.ledger.save(job); !saved)
      return parts_.lifecycle.reject(job, saved.error());
    return send_place(job, place);
  }
  // Its GPUs may be those of a job that has just ended, as in `run a; run b`.
  const Duration patience = due_now ? kLongestRelease : 1s;
  const Duration waited = os::wall_time() - job.submitted_at;
  if (parts_.releases.any_younger_than(patience) && waited < patience) {
    // It has no place in the queue to be told of, only the reason.
    if (job.wants_updates && waited > kSilentWait) send_place(job, {.reason = place.reason});
    return;  // Each look at that job's GPUs is followed by a pass.
  }
  const char* noun = parts_.monitor.simulated() ? "simulated GPU" : "GPU";
  parts_.lifecycle.reject(
      job, {Code::kBusy, formatted("cannot have {} now: {}; add --wait to queue",
                                   counted(job.spec->gpus.count, noun), place.reason)});
}

void Dispatcher::send_place(LiveJob& job, protocol::Queued place) const {
  const auto client = job.client.lock();
  if (!client || job.kind != JobKind::kForeground || client->has_unsent()) return;
  const std::string update = formatted(
      "{} {} {}", place.place, place.reason,
      place.expected.start ? protocol::time_until(*place.expected.start, os::wall_time()) : "");
  if (update == job.tracking().last_update) return;
  if (job.tracking().last_update.empty()) place.files = device_files(parts_.monitor, parts_.config);
  job.tracking().last_update = update;
  client->send(protocol::encode_event(place));
}

void Dispatcher::send_updates() {
  std::vector<JobId> watching;
  for (const JobId id : parts_.ledger.has_client()) {
    const LiveJob& job = parts_.ledger.jobs().at(id);
    if (job.in_line && job.announced && job.wants_updates) watching.push_back(id);
  }
  if (watching.empty()) return;
  Prospects prospects = review(kUsualHorizon, watching);
  for (const JobId id : watching) {
    LiveJob& job = parts_.ledger.jobs().at(id);
    send_place(job, place_of(job, *prospects.find(id), prospects));
  }
}

}  // namespace gl::daemon
