#include "daemon/daemon.h"

#include "daemon/log.h"
#include "daemon/views.h"
#include "os/clock.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// A driver that has been silent for this long is stalled, unless it often is.
constexpr Duration kStall = 750ms;

// The driver has no event for a process that comes or goes, so outside use has to be polled.
constexpr Duration kTick = 1s;

}  // namespace

Daemon::Daemon(Loop& event_loop, Config settings, std::unique_ptr<store::Store> store,
               const std::string& state_dir, const std::string& socket,
               std::optional<std::string> simulate)
    : loop(event_loop),
      config(std::move(settings)),
      throttle(loop),
      ledger(loop, config, std::move(store)),
      monitor(
          loop, config, std::move(simulate),
          [this](Gpu& gpu, const std::vector<Gpu>& all) { gpu_judge.judge(gpu, all); },
          [this] { on_monitor_change(); }),
      containment(loop, config, state_dir),
      users(loop,
            [this] {
              answer_the_settled();
              if (!users.busy()) audience.release_held();
            }),
      accounts(config, ledger, monitor),
      tenants(ledger, monitor, containment),
      gpu_judge(config, ledger, tenants),
      outsiders(ledger, monitor, tenants, users),
      outages(ledger),
      lock(loop, config, ledger, monitor),
      pools(config, ledger, monitor, tenants, outsiders, outages),
      files(state_dir),
      launcher(loop, files, socket),
      releases(config, ledger, monitor, tenants, [this](LiveJob& job) { lifecycle.end(job); }),
      lifecycle(
          loop, config, ledger, releases, containment, lock,
          [this](const LiveJob& job, LiveJob* again) { on_end(job, again); },
          [this] { dispatcher.reschedule(); }),
      dispatcher(loop,
                 {config, ledger, monitor, containment, pools, lifecycle, releases, launcher, users,
                  accounts, lock},
                 [this](LiveJob& job) { on_start(job); }),
      stalled_starts(loop, ledger, launcher, [this](LiveJob& job) { backlog.consider(job); }),
      backlog(loop, ledger, lifecycle, stalled_starts, [this] { dispatcher.reschedule(); }),
      supervisor_watch(ledger, lifecycle, launcher, stalled_starts),
      waits([this](const Job& job) { return view_of(*this, job); }),
      notifier(loop, config, ledger, users, [this](const Job& job) { return view_of(*this, job); }),
      housekeeping(loop, config, ledger, files),
      share_watch(watch_parts()),
      health_watch(watch_parts(), outages),
      outside_watch(watch_parts(), outsiders),
      idle_watch(watch_parts(), dispatcher),
      meter(ledger, monitor),
      audience(
          users, [this](const Job& job) { return plain_view_of(*this, job); },
          [this] { return gpus_event(*this); }),
      tick_(loop),
      first_reading_(loop) {
  ledger.on_save = [this](const Job& job) { audience.tell_of(job); };
}

Result<> Daemon::start() {
  if (ledger.store().is_new() && containment.available() &&
      os::Cgroup(containment.folder()).populated()) {
    return fail(Code::kStorage,
                "its database is new, but an earlier one's jobs still run, and their GPUs would be "
                "given out again; let them end, or end them with 'echo 1 > {}/cgroup.kill'",
                containment.folder());
  }
  auto ready = files.prepare();
  if (ready) ready = ledger.load();
  if (ready) ready = notifier.load();
  if (ready) ready = accounts.load();
  if (ready) ready = outages.load();
  if (ready) ready = lock.load();
  if (ready) ready = meter.load();
  if (!ready) return ready;
  monitor.start();
  // Commands are answered while a slow driver is still waking the GPUs.
  first_reading_.after(2s, [this] { on_monitor_change(); });
  for (const auto& [id, job] : ledger.jobs()) users.name(job.uid);
  lifecycle.recover();
  housekeeping.start();
  tick_.after(kTick, [this] { tick(); });
  return {};
}

Strings Daemon::reconfigure(Config settings) {
  Strings remarks;
  const auto keep = [&](const char* key, auto Config::*member) {
    if (settings.*member != config.*member)
      remarks.push_back(formatted("{} changes only when the daemon restarts", key));
    settings.*member = config.*member;
  };
  keep("cgroups.enabled", &Config::use_cgroups);
  keep("cgroups.parent", &Config::cgroup_parent);
  keep("limits.connections_per_user", &Config::connections_per_user);
  const bool new_grace = settings.grace != config.grace;
  config = std::move(settings);
  monitor.judge_all();
  ledger.lines().shares().set_half_life(config.policy.half_life);
  if (new_grace) {
    for (const auto& [id, job] : ledger.jobs()) ledger.lines().update(job);
  }
  housekeeping.start();
  if (const auto locked = lock.update(); !locked) remarks.push_back(locked.error().message);
  dispatcher.reschedule();
  return remarks;
}

void Daemon::tick() {
  // With no jobs, only outside use and faults depend on a reading, and each request asks for its
  // own.
  constexpr unsigned kTicksWhenIdle = 5;
  const bool watchful =
      !ledger.jobs().empty() || !audience.empty() || config.outside_action != OutsideAction::kShow;
  // On a slow driver a round takes several ticks, and the next does not begin until it has ended.
  if (sample_ && monitor.has_sampled(*sample_)) sample_.reset();
  if (!sample_ && (watchful || ++ticks_ % kTicksWhenIdle == 0))
    sample_ = monitor.sample_all(kTick * 3 / 4);
  health_watch.rest_if_drained();
  (void)lock.update();
  backlog.begin_those_due();
  notifier.notice_near_limits();
  accounts.save();
  ledger.save_promise();
  meter.save_if_due();
  audience.tell_of_gpus();
  ledger.purge_if_quiet();
  lifecycle.notice_unreported_ends();
  supervisor_watch.check();
  lifecycle.notice_departed_guests();
  containment.retry_discards();
  housekeeping.watch_disk();
  tick_.after(kTick, [this] { tick(); });
}

void Daemon::on_start(LiveJob& job) {
  if (const Job* sweep = backlog.on_start(job)) waits.on_change(*sweep);
  waits.on_change(job);
}

void Daemon::on_end(const LiveJob& job, LiveJob* again) {
  if (job.fenced && job.tracking().left_helpers) {
    if (const auto shut = containment.shut(job, monitor.gpus()); !shut)
      log("the helpers of job {} can still open its GPUs: {}", job.id, shut.error().message);
  }
  accounts.charge(job);
  meter.on_end(job);
  if (job.spec->script.interactive) files.remove_terminal(job.id);
  if (again != nullptr) {
    if (!job.tracking().stall.empty()) stalled_starts.add(job, job.tracking().stall);
    backlog.requeue(*again);
  } else {
    waits.on_change(job);
    notifier.on_end(job);
    backlog.on_end(job);
  }
  dispatcher.reschedule();
}

void Daemon::record_usage(bool sampled) {
  constexpr int64_t kSamplesPerSave = 60;

  for (const JobId id : ledger.running()) {
    LiveJob& job = ledger.jobs().at(id);
    if (job.phase == Phase::kReleasing) continue;
    for (const GpuNames& held : job.gpus) {
      const Gpu* gpu = monitor.find(held.uuid);
      if (gpu == nullptr) continue;
      job.usage.peak_memory =
          std::max(job.usage.peak_memory,
                   job.spec->gpus.share ? tenants.memory_of(job, *gpu) : gpu->memory_used);
      if (!sampled || !gpu->utilization) continue;
      job.usage.utilization_sum += *gpu->utilization;
      if (++job.usage.samples % kSamplesPerSave == 0) ledger.save_later(job);
    }
  }
}

void Daemon::on_monitor_change() {
  first_reading_.cancel();
  // The line is indexed by the GPUs, so a long one is put together only once those are known.
  if (!std::exchange(line_is_restored_, true)) {
    ledger.lines().machine().queue().adapt(config.policy.order, pools.pool_of(0).gpus);
    backlog.recover();
  }
  // Before any client is let in, and for a GPU that has come.
  if (monitor.gpus().size() != std::exchange(cards_locked_, monitor.gpus().size()))
    (void)lock.update();
  if (on_reading) on_reading();
  tenants.forget_unlisted();
  health_watch.check();
  const bool sampled = sample_ && monitor.has_sampled(*sample_);
  if (sampled) sample_.reset();
  if (!monitor.last_error()) record_usage(sampled);
  if (sampled && !monitor.last_error()) {
    meter.sample();
    share_watch.check();
    outside_watch.check();
    idle_watch.check();
  }
  releases.advance();
  dispatcher.pass();
  if (ledger.is_flush_awaited()) (void)ledger.flush();
  for (auto& callback : std::exchange(awaiting_cards_, {})) when_cards_known(std::move(callback));
  if (waiting_.empty()) return;
  look_up_users(*this);
  answer_the_settled();
}

void Daemon::when_cards_known(std::function<void(const Result<>&)> callback) {
  if (!monitor.gpus().empty()) return callback({});
  if (const auto& last_error = monitor.last_error()) {
    return callback(
        fail(Code::kDriver, "the daemon has not seen its GPUs yet: {}", last_error->message));
  }
  awaiting_cards_.push_back(std::move(callback));
}

void Daemon::when_fresh(Connection& client, FreshCallback callback, Duration patience) {
  const auto in_turn = [this, asker = client.defer(),
                        callback = std::move(callback)](const protocol::Freshness& freshness) {
    throttle.pass(asker->peer().uid, [asker, callback, freshness] {
      if (asker->is_open()) callback(freshness);
    });
  };
  releases.hurry();
  const auto waiting = waiting_.emplace(waiting_.end(), loop, monitor.sample_all(), in_turn);
  const Duration latest = os::monotonic_time() + patience + kStall;
  waiting->deadline.after(patience, [this, waiting, latest] { on_patience_over(waiting, latest); });
  answer_the_settled();
}

void Daemon::answer_the_settled() {
  while (!users.busy() && !waiting_.empty() && monitor.has_sampled(waiting_.front().reading)) {
    answer(waiting_.begin());
  }
}

// In the middle of a long call, a little longer tells a slow driver from a stalled one.
void Daemon::on_patience_over(std::list<Waiting>::iterator waiting, Duration latest) {
  const Duration silence = monitor.silence();
  if (silence < 100ms || silence > kStall || os::monotonic_time() >= latest) return answer(waiting);
  waiting->deadline.after(50ms, [this, waiting, latest] { on_patience_over(waiting, latest); });
}

void Daemon::answer(std::list<Waiting>::iterator waiting) {
  protocol::Freshness freshness;
  if (const auto& last_error = monitor.last_error()) {
    freshness = {true, last_error->message};
  } else if (!monitor.has_sampled(waiting->reading)) {
    freshness.slow = true;
    freshness.stale = monitor.gpus().empty() ||
                      monitor.silence() > std::max(kStall, 2 * monitor.slowest_answer());
    if (freshness.stale)
      freshness.reason =
          "the driver is slow, and has not answered for " + format_duration(monitor.silence());
  }
  const FreshCallback callback = std::move(waiting->callback);
  waiting_.erase(waiting);
  callback(freshness);
}

}  // namespace gl::daemon
