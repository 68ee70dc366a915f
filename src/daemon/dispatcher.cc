#include "daemon/dispatcher.h"

#include <algorithm>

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

bool is_suspended(const LiveJob& job) {
  if (job.kind != JobKind::kForeground) return false;
  const auto supervisor = os::inspect_process(job.supervisor.pid);
  return supervisor && supervisor->stopped;
}

/// Only a waiter that would take or keep cards is checked for Ctrl-Z, as that costs system calls.
void decide(const Pool& pool, const std::vector<LiveJob*>& queue) {
  for (bool again = true; again;) {
    std::vector<Waiter> waiters;
    waiters.reserve(queue.size());
    for (const LiveJob* job : queue) waiters.push_back({job->id, &job->request, job->suspended});
    std::vector<Decision> decisions = schedule(pool.cards, waiters);
    again = false;
    for (size_t i = 0; i < queue.size(); ++i) {
      LiveJob& job = *queue[i];
      job.decision = std::move(decisions[i]);
      job.place = static_cast<int>(i) + 1;
      const bool in_the_way = job.decision.verdict == Verdict::kStart || job.decision.keeps_cards;
      if (in_the_way && job.announced && is_suspended(job)) again = job.suspended = true;
    }
  }
}

}  // namespace

Dispatcher::Dispatcher(Loop& loop, Ledger& ledger, Monitor& monitor, Containment& containment,
                       Pools& pools, Lifecycle& lifecycle, UserNames& users)
    : loop_(loop),
      ledger_(ledger),
      monitor_(monitor),
      containment_(containment),
      pools_(pools),
      lifecycle_(lifecycle),
      users_(users),
      updates_(loop),
      second_look_(loop),
      next_port_(static_cast<int>(os::new_mark() % kPortCount)) {}

void Dispatcher::enqueue(LiveJob& job, os::Fd process) {
  job.announced = false;
  job.placed = job.cgroup.empty();
  if (!job.placed) {
    containment_.place(job, std::move(process),
                       [this, id = job.id](const Result<>& placed) { on_placed(id, placed); });
  }
  job.reading = monitor_.refresh();
  users_.name(job.uid);
  if (monitor_.trouble()) reschedule();
}

void Dispatcher::on_placed(JobId id, const Result<>& placed) {
  LiveJob* job = ledger_.find(id);
  if (job == nullptr) return;
  if (!placed && placed.error().code == Code::kCancelled)
    return lifecycle_.reject(*job, placed.error());
  if (!placed) {
    // The kernel keeps some processes out of new cgroups, such as real-time ones.
    log("job {} runs with no fence: {}", id, placed.error().message);
    containment_.discard(std::exchange(job->cgroup, {}));
  }
  job->placed = true;
  if (monitor_.settled(job->reading)) reschedule();
}

void Dispatcher::reschedule() {
  if (std::exchange(pass_is_due_, true)) return;
  loop_.post([this] {
    if (!std::exchange(pass_is_due_, false)) return;
    if (monitor_.trouble() || monitor_.age() <= kRecentReading) return pass();
    monitor_.refresh();
  });
}

void Dispatcher::pass() {
  pass_is_due_ = false;
  std::map<JobId, std::vector<LiveJob*>> queues;
  for (auto& [id, job] : ledger_.jobs()) {
    if (job.state == JobState::kQueued) queues[job.parent].push_back(&job);
  }
  for (const auto& [parent, queue] : queues) serve(parent, queue);
}

void Dispatcher::serve(JobId parent, const std::vector<LiveJob*>& queue) {
  const Pool pool = pools_.pool_of(parent);
  decide(pool, queue);
  // One that is not ready yet keeps the cards that it was given from those behind it.
  const auto is_ready = [this](const LiveJob& job) {
    return job.placed && monitor_.settled(job.reading);
  };
  std::vector<LiveJob*> unannounced;
  int started = 0;
  for (LiveJob* job : queue) {
    if (job->decision.verdict == Verdict::kStart && is_ready(*job)) {
      ++started;
      start(*job, pool);
      continue;
    }
    job->place -= started;
    if (!job->announced && is_ready(*job)) unannounced.push_back(job);
    if (job->wants_updates && !updates_.is_set()) {
      updates_.after(kUpdateInterval, [this] { send_updates(); });
    }
  }
  if (unannounced.empty()) return;
  const Pool now = started > 0 ? pools_.pool_of(parent) : pool;
  for (LiveJob* job : unannounced) announce(*job, now);
}

void Dispatcher::start(LiveJob& job, const Pool& pool) {
  for (const size_t card : job.decision.cards) job.gpus.push_back(pool.cards[card].gpu->names);
  job.state = JobState::kRunning;
  job.started_at = os::wall_time();
  job.fenced = !job.cgroup.empty() && containment_.can_fence(monitor_.gpus());
  job.port = pick_port();
  if (job.time_limit) job.limit_due = os::monotonic_time() + *job.time_limit;
  job.announced = true;

  // Stored before it is fenced: a fence cannot be taken back, and `brief` adds a missing one.
  auto ready = ledger_.save(job);
  if (ready && job.fenced) ready = containment_.fence(job, monitor_.gpus());
  if (!ready) return lifecycle_.reject(job, ready.error());
  send_grant(job);
  lifecycle_.watch_time_limit(job);
  log("job {} of {} started on GPU {}: {}", job.id, users_.name(job.uid),
      join(job.gpus, ",", [](const GpuNames& gpu) { return std::to_string(gpu.index); }),
      shorten(job.command, 200));
}

void Dispatcher::announce(LiveJob& job, const Pool& pool) {
  if (job.waits) {
    job.announced = true;
    if (const auto saved = ledger_.save(job); !saved) return lifecycle_.reject(job, saved.error());
    return send_place(job, pool);
  }
  // Its cards may be those of a job that has just ended, as in `run a; run b`.
  if (lifecycle_.release_is_near() && os::wall_time() - job.submitted_at < 1s) {
    return second_look_.after(10ms, [this] { reschedule(); });
  }
  lifecycle_.reject(
      job, {Code::kBusy,
            formatted("cannot have {} now: {}; add --wait to queue",
                      counted(job.request.count, monitor_.simulated() ? "simulated GPU" : "GPU"),
                      pools_.wait_reason(job, pool))});
}

void Dispatcher::brief(LiveJob& job) {
  if (job.state == JobState::kQueued) {
    job.suspended = false;
    job.last_update.clear();
    return reschedule();
  }
  if (job.phase != Phase::kCommand) return;
  // Just after a restart, the cards are not known yet.
  if (monitor_.gpus().empty())
    return job.recheck.after(kUpdateInterval, [this, &job] { brief(job); });
  // The last daemon may have died between storing the start and attaching the fence.
  if (job.fenced && os::count_device_filters(os::Cgroup(job.cgroup), os::FilterScope::kOwn) == 0U) {
    if (const auto fenced = containment_.fence(job, monitor_.gpus()); !fenced) {
      return lifecycle_.stop(job, JobState::kFailed, fenced.error().message);
    }
  }
  send_grant(job);
}

std::vector<protocol::DeviceFile> Dispatcher::device_files() const {
  std::vector<protocol::DeviceFile> files;
  for (const Gpu& gpu : monitor_.gpus()) {
    files.push_back({gpu.names.index, gpu.has_file ? gpu.names.path : ""});
  }
  return files;
}

void Dispatcher::send_grant(LiveJob& job) {
  const auto client = job.client.lock();
  if (!client) return;
  if (job.kind == JobKind::kConnection) {
    protocol::LeaseReply reply{.lease = formatted("lease-{}", job.id)};
    for (const GpuNames& gpu : job.gpus) reply.ids.push_back(gpu.index);
    return client->reply(protocol::encode_reply(reply));
  }
  const auto& gpus = monitor_.gpus();
  auto files = device_files();
  if (job.fenced) {
    std::erase_if(files, [&](const protocol::DeviceFile& file) {
      return std::none_of(job.gpus.begin(), job.gpus.end(),
                          [&](const GpuNames& own) { return own.index == file.index; });
    });
  }
  client->send(protocol::encode_event(protocol::Granted{
      .job = job.id,
      .gpus = job.gpus,
      .port = job.port,
      .mark = job.mark,
      .fenced = job.fenced,
      .simulated = monitor_.simulated(),
      .indices_in_doubt =
          std::any_of(gpus.begin(), gpus.end(), [](const Gpu& gpu) { return gpu.lost; }),
      .files = std::move(files)}));
}

void Dispatcher::send_place(LiveJob& job, const Pool& pool) {
  const auto client = job.client.lock();
  if (!client || job.kind != JobKind::kForeground || client->has_unsent()) return;
  protocol::Queued queued{job.id, job.place, pools_.wait_reason(job, pool), monitor_.simulated()};
  const std::string update = formatted("{} {}", queued.place, queued.reason);
  if (update == job.last_update) return;
  if (job.last_update.empty()) queued.files = device_files();
  job.last_update = update;
  client->send(protocol::encode_event(queued));
}

void Dispatcher::send_updates() {
  std::map<JobId, Pool> pools;
  for (auto& [id, job] : ledger_.jobs()) {
    if (job.state != JobState::kQueued || !job.announced || !job.wants_updates) continue;
    if (!pools.contains(job.parent)) pools[job.parent] = pools_.pool_of(job.parent);
    send_place(job, pools[job.parent]);
  }
}

int Dispatcher::pick_port() {
  std::set<int> taken;
  for (const auto& [id, job] : ledger_.jobs()) taken.insert(job.port);
  for (int tries = 0; tries < kPortCount; ++tries) {
    const int port = kFirstPort + next_port_;
    next_port_ = (next_port_ + 1) % kPortCount;
    if (!taken.contains(port) && os::is_tcp_port_free(port)) return port;
  }
  return 0;
}

}  // namespace gl::daemon
