#include "daemon/dispatcher.h"

#include <algorithm>

#include "daemon/grant.h"
#include "daemon/log.h"
#include "os/clock.h"
#include "os/process_tree.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

// Below the kernel's ephemeral ports, and below torch's default of 29500.
constexpr int kFirstPort = 20000;
constexpr int kPortCount = 9000;

constexpr Duration kRecentReading = 20ms;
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
  newcomers_.insert(job.id);
  job.placed = job.cgroup.empty();
  if (!job.placed) {
    parts_.containment.place(job, std::move(process), [this, id = job.id](const Result<>& placed) {
      on_placed(id, placed);
    });
  }
  job.reading = parts_.monitor.refresh();
  parts_.users.name(job.uid);
  if (parts_.monitor.trouble()) reschedule();
}

void Dispatcher::on_placed(JobId id, const Result<>& placed) {
  LiveJob* job = parts_.ledger.find(id);
  if (job == nullptr) return;
  if (!placed && placed.error().code == Code::kCancelled)
    return parts_.lifecycle.reject(*job, placed.error());
  if (!placed) {
    // The kernel keeps some processes out of new cgroups, such as real-time ones.
    log("job {} runs with no fence: {}", id, placed.error().message);
    parts_.containment.discard(std::exchange(job->cgroup, {}));
  }
  job->placed = true;
  if (parts_.monitor.settled(job->reading)) reschedule();
}

// ---- Deciding

void Dispatcher::reschedule() {
  if (std::exchange(pass_is_due_, true)) return;
  loop_.post([this] {
    if (!std::exchange(pass_is_due_, false)) return;
    if (parts_.monitor.trouble() || parts_.monitor.age() <= kRecentReading) return pass();
    parts_.monitor.refresh();
  });
}

void Dispatcher::pass() {
  pass_is_due_ = false;
  const auto& line = parts_.ledger.line();
  for (auto next = line.begin(); next != line.end();) {
    const JobId parent = next->first;
    serve(parent);
    next = line.lower_bound({parent + 1, 0});
  }
  greet_newcomers();
  if (!line.empty() && !updates_.is_set())
    updates_.after(kUpdateInterval, [this] { send_updates(); });
}

bool Dispatcher::is_ready(const LiveJob& job) const {
  return job.placed && parts_.monitor.settled(job.reading);
}

/// Only a waiter that would take or keep cards is checked for Ctrl-Z, as that costs system calls.
Decision Dispatcher::decide(SchedulingPass& pass, LiveJob& job) {
  const bool skipped = job.attended() ? job.suspended : pause_.is_set() || parts_.ledger.trouble();
  if (job.kind != JobKind::kForeground || !job.announced || skipped || !pass.has_open_cards()) {
    return pass.decide({job.id, &job.request, skipped});
  }
  SchedulingPass trial = pass;
  const Decision decision = trial.decide({job.id, &job.request});
  job.suspended =
      (decision.verdict == Verdict::kStart || decision.keeps_cards) && is_suspended(job);
  return pass.decide({job.id, &job.request, job.suspended});
}

void Dispatcher::serve(JobId parent) {
  const Pool pool = parts_.pools.pool_of(parent);
  const auto& line = parts_.ledger.line();
  SchedulingPass pass(pool.cards);
  std::vector<std::pair<JobHandle, std::vector<GpuNames>>> starts;
  for (auto next = line.lower_bound({parent, 0});
       next != line.end() && next->first == parent && pass.has_open_cards(); ++next) {
    LiveJob& job = parts_.ledger.jobs().at(next->second);
    const Decision decision = decide(pass, job);
    if (decision.verdict != Verdict::kStart) continue;
    // One that is not ready yet keeps the cards that it was given from those behind it.
    if (!job.attended() && !is_ready(job)) parts_.monitor.refresh();
    if (!is_ready(job)) continue;
    starts.push_back({job.handle(), {}});
    for (const size_t card : decision.cards)
      starts.back().second.push_back(pool.cards[card].gpu->names);
  }
  for (const auto& [handle, cards] : starts) {
    if (LiveJob* job = parts_.ledger.find(handle)) start(*job, cards);
  }
}

void Dispatcher::review() {
  std::optional<SchedulingPass> pass;
  JobId pool = 0;
  int place = 0;
  for (const auto& [parent, id] : parts_.ledger.line()) {
    if (!pass || parent != pool) {
      pass.emplace(parts_.pools.pool_of(parent).cards);
      pool = parent;
      place = 0;
    }
    LiveJob& job = parts_.ledger.jobs().at(id);
    job.decision = decide(*pass, job);
    job.place = ++place;
  }
}

// ---- Starting

void Dispatcher::start(LiveJob& job, const std::vector<GpuNames>& cards) {
  parts_.ledger.mark_running(job);
  job.gpus = cards;
  job.reason.clear();
  job.started_at = os::wall_time();
  job.port = pick_port();
  if (job.time_limit) job.limit_due = os::monotonic_time() + *job.time_limit;
  job.announced = true;

  const JobHandle handle = job.handle();
  if (job.attended()) {
    start_attended(job);
  } else if (const auto started = start_background(job); !started) {
    pause(job, started.error());
  }
  if (parts_.ledger.find(handle) == nullptr || job.phase != Phase::kCommand) return;
  parts_.lifecycle.watch_time_limit(job);
  log("job {} of {} started on GPU {}: {}", job.id, parts_.users.name(job.uid),
      join(job.gpus, ",", [](const GpuNames& gpu) { return std::to_string(gpu.index); }),
      shorten(job.command, 200));
  on_start_(job);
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
  if (parts_.containment.available()) {
    auto folder = parts_.containment.create_for(job);
    if (!folder) return pass_on(folder);
    job.cgroup = std::move(*folder);
    job.fenced = parts_.containment.can_fence(parts_.monitor.gpus());
  }
  if (auto fenced = job.fenced ? parts_.containment.fence(job, parts_.monitor.gpus()) : Result<>();
      !fenced)
    return fenced;
  const auto connection = parts_.launcher.launch(job, (*context)->identity);
  if (!connection) return pass_on(connection);
  job.client = *connection;
  (*connection)->when_closed([this, handle = job.handle()] {
    LiveJob* still = parts_.ledger.find(handle);
    if (still == nullptr || still->supervisor.pid != 0 || still->phase != Phase::kCommand) return;
    pause(*still, {Code::kInternal, "a supervisor died as it started"});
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
    client->send(
        protocol::encode_event(launch_for(*still, **context, parts_.monitor, parts_.config)));
  });
}

/// A full disk must not fail one queued job after another, nor one job's own trouble stop them all.
void Dispatcher::pause(LiveJob& job, const Error& error) {
  if (error.code != Code::kStorage && ++failed_starts_[job.id] >= kMostFailedStarts) {
    failed_starts_.erase(job.id);
    return parts_.lifecycle.stop(job, JobState::kFailed, error.message);
  }
  if (std::exchange(pause_reason_, error.message) != error.message)
    log("starts are paused: {}", error.message);
  pause_.after(kPauseAfterFailure, [this] { reschedule(); });
  parts_.lifecycle.put_back(job);
}

std::optional<std::string> Dispatcher::pause_reason() const {
  if (const auto& trouble = parts_.ledger.trouble()) return trouble->message;
  if (pause_.is_set()) return pause_reason_;
  return std::nullopt;
}

void Dispatcher::resume(LiveJob& job) {
  if (job.state == JobState::kQueued) {
    job.suspended = false;
    job.last_update.clear();
    return reschedule();
  }
  if (job.phase != Phase::kCommand) return;
  // Just after a restart, the cards are not known yet.
  if (parts_.monitor.gpus().empty()) {
    return job.recheck.after(kUpdateInterval, [this, handle = job.handle()] {
      if (LiveJob* still = parts_.ledger.find(handle)) resume(*still);
    });
  }
  if (!job.attended()) return send_launch(job);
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
    return client->send(protocol::encode_event(grant_for(job, parts_.monitor)));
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
  bool reviewed = false;
  for (const JobId id : std::set(newcomers_)) {
    LiveJob* job = parts_.ledger.find(id);
    if (job == nullptr || job->announced) {
      newcomers_.erase(id);
    } else if (is_ready(*job)) {
      if (!std::exchange(reviewed, true)) review();
      // Cards may have come free during this pass, and then another is due.
      if (job->decision.verdict != Verdict::kStart)
        announce(*job, parts_.pools.pool_of(job->parent));
    }
  }
}

void Dispatcher::announce(LiveJob& job, const Pool& pool) {
  if (job.waits) {
    job.announced = true;
    if (const auto saved = parts_.ledger.save(job); !saved)
      return parts_.lifecycle.reject(job, saved.error());
    return send_place(job, pool);
  }
  // Its cards may be those of a job that has just ended, as in `run a; run b`.
  if (parts_.lifecycle.release_is_near() && os::wall_time() - job.submitted_at < 1s) {
    return second_look_.after(10ms, [this] { reschedule(); });
  }
  const char* noun = parts_.monitor.simulated() ? "simulated GPU" : "GPU";
  parts_.lifecycle.reject(
      job, {Code::kBusy,
            formatted("cannot have {} now: {}; add --wait to queue",
                      counted(job.request.count, noun), parts_.pools.wait_reason(job, pool))});
}

void Dispatcher::send_place(LiveJob& job, const Pool& pool) const {
  const auto client = job.client.lock();
  if (!client || job.kind != JobKind::kForeground || client->has_unsent()) return;
  protocol::Queued queued{job.id, job.place, parts_.pools.wait_reason(job, pool),
                          parts_.monitor.simulated()};
  const std::string update = formatted("{} {}", queued.place, queued.reason);
  if (update == job.last_update) return;
  if (job.last_update.empty()) queued.files = device_files(parts_.monitor);
  job.last_update = update;
  client->send(protocol::encode_event(queued));
}

void Dispatcher::send_updates() {
  std::map<JobId, Pool> pools;
  for (const JobId id : parts_.ledger.attended()) {
    LiveJob& job = parts_.ledger.jobs().at(id);
    if (job.state != JobState::kQueued || !job.announced || !job.wants_updates) continue;
    if (pools.empty()) review();
    if (!pools.contains(job.parent)) pools[job.parent] = parts_.pools.pool_of(job.parent);
    send_place(job, pools[job.parent]);
  }
}

}  // namespace gl::daemon
