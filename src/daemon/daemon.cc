#include "daemon/daemon.h"

#include "daemon/runtime/log.h"

namespace gl::daemon {
namespace {

// The driver has no event for a process that comes or goes, so outside use has to be polled.
constexpr Duration kTick = std::chrono::seconds(1);

}  // namespace

Daemon::Daemon(Loop& loop, Config config, std::unique_ptr<store::SqliteStore> store,
               const Instance& instance, const std::string& socket,
               std::optional<std::string> simulate, Hooks hooks)
    : loop_(loop),
      hooks_(std::move(hooks)),
      config_(std::move(config)),
      store_(std::move(store)),
      users_(loop,
             [this] {
               readings_.answer_those_ready();
               if (!users_.busy()) subscriptions_.send_pending();
             }),
      throttle_(loop),
      off_loop_(loop),
      monitor_(
          loop, config_, std::move(simulate),
          [this](Gpu& gpu, const std::vector<Gpu>& machine) { jobs_.judge(gpu, machine); },
          [this] { on_reading(); }),
      cgroups_(loop, config_, instance.state_dir()),
      files_(instance.state_dir()),
      launcher_(loop, files_, socket),
      processes_(loop, cgroups_),
      host_(cgroups_, launcher_, files_, monitor_),
      jobs_({loop, *store_, processes_, host_, monitor_, name_of()}, config_),
      stalls_(loop, jobs_.slicer, jobs_.table, jobs_.environments, launcher_, jobs_.gate,
              [this](UserId uid) {
                return jobs_.scheduler.keep_back(
                    [uid](const Job& job) { return job.uid == uid && job.rules().is_launched; });
              }),
      supervisor_check_(loop, jobs_.table, jobs_.engine, launcher_, stalls_),
      idle_times_(loop, jobs_.table, monitor_, jobs_.inventory.processes()),
      views_({loop, jobs_.table, jobs_.gate, stalls_, jobs_.scheduler, jobs_.inventory, monitor_,
              cgroups_, files_, warnings_, idle_times_, name_of()}),
      subscriptions_(views_, users_),
      readings_({loop, jobs_.backlog, monitor_, jobs_.releases, jobs_.inventory.processes(), users_,
                 throttle_}),
      meter_(
          {loop, jobs_.table, jobs_.journal, jobs_.engine, monitor_, jobs_.inventory.processes()}),
      use_log_({loop, jobs_.table, jobs_.journal, monitor_, jobs_.inventory.processes(),
                instance.database_path()}),
      downtimes_(loop, jobs_.journal, monitor_, jobs_.outages),
      notifier_({loop, config_, jobs_.table, jobs_.journal, jobs_.engine, users_, views_, files_,
                 instance.database_path()}),
      housekeeping_({loop, jobs_.slicer, config_, *store_, jobs_.journal, files_}),
      lock_(loop, config_, jobs_.table, jobs_.journal, monitor_),
      escalation_(loop, jobs_.engine, warnings_, notifier_),
      health_rule_(rule_parts(), monitor_, jobs_.outages, jobs_.journal),
      host_rule_(loop, rule_parts(), jobs_.engine, host_.resources(), cgroups_.controllers()),
      idle_rule_(rule_parts(), idle_times_, jobs_.scheduler, jobs_.plan_clock),
      leftover_rule_(rule_parts(), processes_, jobs_.engine),
      outside_rule_(rule_parts(), users_),
      share_rule_(rule_parts()),
      admission_({loop, jobs_.table, monitor_, jobs_.journal, jobs_.accounts, jobs_.host_inventory,
                  cgroups_, readings_, users_}),
      change_turns_(jobs_.slicer),
      contexts_(contexts(instance)),
      tick_(loop),
      first_reading_(loop) {
  jobs_.gate.set_veto([this](const Job& job) { return stalls_.keeps_out(job); });
}

NameOf Daemon::name_of() {
  return [this](UserId uid) { return users_.name(uid); };
}

RuleParts Daemon::rule_parts() {
  return {loop_,       config_,  jobs_.table, monitor_, jobs_.inventory.processes(),
          escalation_, notifier_};
}

Contexts Daemon::contexts(const Instance& instance) {
  return {Looking{monitor_, jobs_.journal, jobs_.inventory, lock_, views_, readings_,
                  subscriptions_, users_},
          Reporting{instance.database_path(), monitor_, files_, jobs_.journal, meter_, readings_,
                    off_loop_, users_},
          Browsing{instance.database_path(), loop_, jobs_.table, views_, use_log_, downtimes_,
                   jobs_.journal, readings_, jobs_.slicer, off_loop_, users_},
          Leasing{jobs_.table, jobs_.journal, monitor_, processes_, cgroups_, lock_, admission_,
                  jobs_.engine, users_},
          Submitting{jobs_.table, views_, files_, notifier_, admission_, jobs_.journal,
                     jobs_.environments, jobs_.engine, jobs_.gate, jobs_.slicer, jobs_.backlog,
                     off_loop_, monitor_, jobs_.accounts, jobs_.scheduler, change_turns_, loop_,
                     instance.database_path()},
          Adopting{jobs_.table, processes_, jobs_.inventory, jobs_.accounts, views_, admission_,
                   jobs_.engine, readings_, off_loop_},
          Changing{jobs_.table, monitor_, jobs_.accounts, jobs_.journal, jobs_.engine,
                   jobs_.scheduler, readings_, jobs_.slicer, change_turns_, off_loop_, users_,
                   admission_, jobs_.gate, loop_},
          Supervising{jobs_.table, cgroups_.controllers(), jobs_.journal, jobs_.engine},
          Draining{monitor_, jobs_.inventory, jobs_.journal, jobs_.outages, health_rule_,
                   jobs_.scheduler, readings_},
          Examining{monitor_, cgroups_, host_.resources(), jobs_.inventory, jobs_.outages,
                    jobs_.scheduler, lock_, notifier_, readings_, users_},
          Reloading{hooks_.reload}};
}

// ---- Starting and stopping

Result<> Daemon::load() {
  if (store_->is_new() && cgroups_.available() && os::Cgroup(cgroups_.folder()).populated()) {
    return fail(Code::kStorage,
                "its database is new, but an earlier one's jobs still run, and their GPUs would be "
                "given out again; let them end, or end them with 'echo 1 > {}/cgroup.kill'",
                cgroups_.folder());
  }
  if (auto prepared = files_.prepare(); !prepared) return prepared;
  auto loaded = jobs_.load(*store_);
  if (loaded) loaded = notifier_.load(*store_);
  if (loaded) loaded = lock_.load(*store_);
  if (loaded) loaded = meter_.load(*store_);
  if (loaded) loaded = downtimes_.load(*store_);
  if (loaded) return {};
  return fail(Code::kStorage, "in private/state.db, {}; it is left as it is, so fix or restore it",
              loaded.error().message);
}

Result<> Daemon::start() {
  if (auto loaded = load(); !loaded) {
    cgroups_.close();
    return loaded;
  }
  monitor_.start();
  // Commands are answered while a slow driver is still waking the GPUs.
  first_reading_.after(std::chrono::seconds(2), [this] { on_reading(); });
  std::set<UserId> owners;
  std::set<std::string> cgroups_in_use;
  for (const auto& [id, job] : jobs_.table.all()) {
    if (owners.insert(job.uid).second) users_.name(job.uid);
    if (!job.attempt->cgroup.empty()) cgroups_in_use.insert(job.attempt->cgroup);
  }
  cgroups_.discard_all_but(cgroups_in_use);
  use_log_.load();
  jobs_.engine.subscribe([this](const JobChange& change) { on_change(change); });
  jobs_.recover();
  host_rule_.check_soon();
  housekeeping_.start();
  tick_.after(kTick, [this] { tick(); });
  return {};
}

void Daemon::serve(os::Fd listener) {
  server_ = std::make_unique<Server>(
      loop_, throttle_, std::move(listener), config_.connections_per_user,
      [this](Connection& client, const std::string& line, int writer) {
        hooks_.on_request();
        handle_line(contexts_, {client.shared_from_this(), writer, config_}, line);
      });
  launcher_.use(*server_);
}

bool Daemon::is_idle() const {
  return !server_->has_clients() && active_jobs() == 0 && !notifier_.busy();
}

Strings Daemon::reconfigure(Config settings) {
  Strings remarks;
  const auto keep = [&](const char* key, auto Config::*member) {
    if (settings.*member != config_.*member)
      remarks.push_back(formatted("{} changes only when the daemon restarts", key));
    settings.*member = config_.*member;
  };
  keep("cgroups.enabled", &Config::use_cgroups);
  keep("cgroups.parent", &Config::cgroup_parent);
  keep("limits.connections_per_user", &Config::connections_per_user);
  const bool changes_waiters =
      settings.grace != config_.grace || settings.short_time != config_.short_time;
  config_ = std::move(settings);
  monitor_.judge_all();
  jobs_.accounts.reconfigure();
  host_rule_.check_soon();
  if (changes_waiters) jobs_.scheduler.update_waiters();
  housekeeping_.start();
  if (const auto locked = lock_.update(); !locked) remarks.push_back(locked.error().message);
  jobs_.scheduler.reschedule();
  return remarks;
}

void Daemon::close() {
  jobs_.save();
  meter_.save();
  use_log_.save();
  auto closed = jobs_.journal.write();
  if (closed) closed = store_->close();
  if (!closed) log("{}", closed.error().message);
  cgroups_.close();
}

// ---- What drives the parts

void Daemon::on_change(const JobChange& change) {
  // Later, so that the job's client hears first.
  if (change.kind == JobChange::kStarted && !change.job.is_sweep())
    loop_.post([this, job = change.job] { log_start(job); });
  lock_.on_change(change);
  stalls_.on_change(change);
  warnings_.on_change(change);
  escalation_.on_change(change);
  idle_times_.on_change(change);
  host_rule_.on_change(change);
  leftover_rule_.on_change(change);
  meter_.on_change(change);
  use_log_.on_change(change);
  notifier_.on_change(change);
  subscriptions_.on_change(change);
}

void Daemon::log_start(const Job& job) {
  log("job {} of {} started {}{}: {}", job.id, users_.name(job.uid),
      job.attempt->gpus.empty() ? "with no GPU" : "on GPU ",
      join(job.attempt->gpus, ",", [](const GpuNames& gpu) { return std::to_string(gpu.index); }),
      shorten(job.spec->command, 200));
}

void Daemon::on_reading() {
  first_reading_.cancel();
  jobs_.restore_queue();
  // Lock the GPUs before any client is let in, and again when their number changes.
  if (monitor_.gpus().size() != std::exchange(gpus_locked_, monitor_.gpus().size()))
    (void)lock_.update();
  hooks_.on_reading();
  health_rule_.check();
  const bool is_sample = sample_ && monitor_.has_sampled(*sample_);
  if (is_sample) sample_.reset();
  if (!monitor_.last_error()) meter_.measure_jobs(is_sample);
  if (is_sample && !monitor_.last_error()) {
    meter_.count();
    use_log_.sample();
    idle_times_.sample();
    share_rule_.check();
    outside_rule_.check();
    idle_rule_.check();
    leftover_rule_.check();
  }
  jobs_.advance();
  readings_.on_reading();
}

void Daemon::tick() {
  // With no jobs, only outside use and faults depend on a reading, and each request asks for its
  // own.
  constexpr unsigned kTicksWhenIdle = 5;
  const bool samples_each_tick = active_jobs() > 0 || subscriptions_.has_followers() ||
                                 config_.outside_action != OutsideAction::kShow;
  // On a slow driver a round takes several ticks, and the next does not begin until it has ended.
  if (sample_ && monitor_.has_sampled(*sample_)) sample_.reset();
  if (!sample_ && (samples_each_tick || ++ticks_ % kTicksWhenIdle == 0))
    sample_ = monitor_.sample_all(kTick * 3 / 4);
  health_rule_.rest_if_drained();
  (void)lock_.update();
  jobs_.gate.begin_those_due();
  notifier_.notice_near_limits();
  jobs_.save();
  meter_.save_if_due();
  downtimes_.update();
  subscriptions_.tell_of_gpus();
  supervisor_check_.check();
  cgroups_.retry_discards();
  housekeeping_.tick();
  tick_.after(kTick, [this] { tick(); });
}

}  // namespace gl::daemon
