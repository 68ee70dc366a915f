#include "daemon/daemon.h"

#include "daemon/views.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFreshPatience = 250ms;

// The driver has no event for a process that comes or goes, so outside use has to be polled.
constexpr Duration kTick = 1s;

}  // namespace

Daemon::Daemon(Loop& event_loop, Config settings, std::unique_ptr<store::Store> store,
               const std::string& state_dir, const std::string& socket,
               std::optional<std::string> simulate)
    : loop(event_loop),
      config(std::move(settings)),
      ledger(loop, config, std::move(store)),
      monitor(loop, config, std::move(simulate), [this] { on_monitor_change(); }),
      containment(loop, config, state_dir),
      users(loop, [this] { answer_the_settled(); }),
      accounts(config, ledger, monitor),
      tenants(ledger, monitor, containment),
      pools(config, ledger, monitor, tenants, users),
      files(state_dir),
      launcher(loop, files, socket),
      lifecycle(loop, config, ledger, monitor, containment,
                [this](const LiveJob& job, LiveJob* again) { on_end(job, again); }),
      dispatcher(
          loop, {config, ledger, monitor, containment, pools, lifecycle, launcher, users, accounts},
          [this](LiveJob& job) { on_start(job); }),
      backlog(loop, ledger, lifecycle, [this] { dispatcher.reschedule(); }),
      waits([this](const Job& job) { return view_of(*this, job); }),
      notifier(loop, config, ledger, users, [this](const Job& job) { return view_of(*this, job); }),
      housekeeping(loop, config, ledger, files),
      share_watch({config, ledger, monitor, tenants, lifecycle, notifier}),
      tick_(loop) {}

Result<> Daemon::start() {
  auto ready = files.prepare();
  if (ready) ready = ledger.load();
  if (ready) ready = notifier.load();
  if (ready) ready = accounts.load();
  if (!ready) return ready;
  const Ticket first = monitor.refresh(true);
  for (auto& [id, job] : ledger.jobs()) {
    job.reading = first;
    users.name(job.uid);
  }
  lifecycle.recover();
  backlog.recover();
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
  ledger.lines().shares().set_half_life(config.policy.half_life);
  if (new_grace) {
    for (const auto& [id, job] : ledger.jobs()) ledger.lines().update(job);
  }
  housekeeping.start();
  dispatcher.reschedule();
  return remarks;
}

void Daemon::tick() {
  // With no jobs nothing depends on a reading, and each request asks for its own.
  if (!ledger.jobs().empty()) sample_ = monitor.refresh(true);
  backlog.begin_those_due();
  notifier.notice_near_limits();
  accounts.save();
  ledger.purge_if_quiet();
  lifecycle.notice_unreported_ends();
  containment.retry_discards();
  tick_.after(kTick, [this] { tick(); });
}

void Daemon::on_start(LiveJob& job) {
  if (const Job* sweep = backlog.on_start(job)) waits.on_change(*sweep);
  waits.on_change(job);
}

void Daemon::on_end(const LiveJob& job, LiveJob* again) {
  accounts.charge(job);
  if (job.script.interactive) files.remove_terminal(job.id);
  if (again != nullptr) {
    backlog.requeue(*again);
  } else {
    waits.on_change(job);
    notifier.on_end(job);
    backlog.on_end(job);
  }
  dispatcher.reschedule();
}

void Daemon::record_usage() {
  constexpr int64_t kSamplesPerSave = 60;
  const bool sampled = sample_ && monitor.settled(*sample_);
  if (sampled) sample_.reset();
  if (monitor.trouble()) return;
  for (const JobId id : ledger.running()) {
    LiveJob& job = ledger.jobs().at(id);
    if (job.phase == Phase::kReleasing) continue;
    for (const GpuNames& held : job.gpus) {
      const Gpu* gpu = monitor.find(held.uuid);
      if (gpu == nullptr) continue;
      job.usage.peak_memory =
          std::max(job.usage.peak_memory,
                   job.request.share ? tenants.memory_of(job, *gpu) : gpu->memory_used);
      if (!sampled || !gpu->utilization) continue;
      job.usage.utilization_sum += *gpu->utilization;
      if (++job.usage.samples % kSamplesPerSave == 0) ledger.save_later(job);
    }
  }
  if (sampled) share_watch.check();
}

void Daemon::on_monitor_change() {
  if (on_reading) on_reading();
  tenants.forget_unlisted();
  record_usage();
  lifecycle.on_reading();
  dispatcher.pass();
  if (ledger.is_flush_awaited()) (void)ledger.flush();
  for (auto& callback : std::exchange(awaiting_cards_, {})) when_cards_known(std::move(callback));
  if (waiting_.empty()) return;
  look_up_users(*this);
  answer_the_settled();
}

void Daemon::when_cards_known(std::function<void(const Result<>&)> callback) {
  if (!monitor.gpus().empty()) return callback({});
  if (const auto& trouble = monitor.trouble()) {
    return callback(
        fail(Code::kDriver, "the daemon has not seen its GPUs yet: {}", trouble->message));
  }
  awaiting_cards_.push_back(std::move(callback));
}

void Daemon::when_fresh(FreshCallback callback) {
  const auto waiting =
      waiting_.emplace(waiting_.end(), loop, monitor.refresh(true), std::move(callback));
  waiting->deadline.after(kFreshPatience, [this, waiting] { answer(waiting); });
  answer_the_settled();
}

void Daemon::answer_the_settled() {
  while (!users.busy() && !waiting_.empty() && monitor.settled(waiting_.front().reading)) {
    answer(waiting_.begin());
  }
}

void Daemon::answer(std::list<Waiting>::iterator waiting) {
  protocol::Freshness freshness;
  const auto& trouble = monitor.trouble();
  if (trouble || !monitor.settled(waiting->reading)) {
    freshness = {true, trouble ? trouble->message : "the driver is not answering"};
  }
  const FreshCallback callback = std::move(waiting->callback);
  waiting_.erase(waiting);
  callback(freshness);
}

}  // namespace gl::daemon
