#include "simulation.h"

#include "daemon/runtime/log.h"

namespace gl::simulation {

void Simulation::boot() {
  world_.store.set_full(false);
  world_.gpus.set_failing(false);
  start_daemon();
  act_and_repeat();
}

// This and `tick` call the engine as `Daemon` does.
void Simulation::start_daemon() {
  daemon::log("---- the daemon starts");
  world_.timeline.spare_daemon();
  world_.store.reopen();
  world_.daemon = std::make_unique<daemon::JobSystem>(
      daemon::JobSystem::World{world_.timeline, world_.store, world_.kernel, host_, world_.gpus,
                               [](UserId uid) { return formatted("user{}", uid); },
                               world_.timeline.one_in(2) ? 2 : daemon::DependencyGate::kAtOnce},
      world_.config);
  daemon::JobSystem& jobs = *world_.daemon;
  jobs.engine.subscribe([this](const JobChange& change) {
    daemon::log("{} job {}: change {}, status {}", world_.timeline.elapsed().count(), change.job.id,
                static_cast<int>(change.kind), change.job.status.index());
    promises_.on_change(change);
  });
  if (const auto loaded = jobs.load(world_.store); !loaded)
    throw BrokenPromise(loaded.error().message);
  promises_.on_daemon_start();
  world_.gpus.connect(
      {[&jobs](Gpu& gpu, const std::vector<Gpu>& machine) { jobs.judge(gpu, machine); },
       [this, &jobs] {
         promises_.on_reading();
         jobs.restore_queue();
         jobs.advance();
       }});
  if (!world_.is_calm && world_.timeline.one_in(8))
    world_.timeline.kill_daemon_after(world_.timeline.between(1, 4));
  jobs.recover();
  tick();
}

void Simulation::tick() {
  world_.gpus.survey();
  world_.daemon->gate.begin_those_due();
  world_.daemon->save();
  if (world_.is_calm && world_.is_serving()) users_.let_all_go();
  world_.timeline.for_daemon(1s, [this] { tick(); });
}

void Simulation::bury_daemon() {
  daemon::log("---- the daemon has died");
  ++counts_->crashes;
  world_.timeline.drop_daemons_callbacks();
  world_.daemon.reset();
  host_.on_daemon_exit();
  world_.timeline.later(world_.timeline.up_to(world_.timeline.one_in(4) ? 6s : 200ms),
                        [this] { start_daemon(); });
}

void Simulation::cut_power() {
  daemon::log("---- the power is cut");
  ++counts_->power_cuts;
  world_.timeline.reboot();
  world_.daemon.reset();
  host_.reboot();
  world_.kernel.reboot();
  world_.gpus.reboot();
  world_.store.cut_power();
  boot();
}

void Simulation::cause_fault() {
  Timeline& timeline = world_.timeline;
  const int64_t roll = timeline.between(0, 19);
  if (roll < 11) {
    if (world_.daemon) timeline.kill_daemon_after(timeline.between(0, 12));
  } else if (roll < 13) {
    cut_power();
  } else if (roll < 16) {
    daemon::log("---- the disk is full");
    world_.store.set_full(true);
    timeline.later(timeline.up_to(4s), [this] { world_.store.set_full(false); });
  } else if (roll < 18) {
    daemon::log("---- the driver fails");
    world_.gpus.set_failing(true);
    timeline.later(timeline.up_to(4s), [this] { world_.gpus.set_failing(false); });
  } else {
    // Not far back, as a job that is to begin at a time of day rightly waits for that.
    timeline.set_clock_by(timeline.one_in(2) ? timeline.up_to(48h) : -timeline.up_to(20s));
  }
}

void Simulation::act_and_repeat() {
  Timeline& timeline = world_.timeline;
  timeline.later(timeline.one_in(2) ? timeline.latency() : timeline.up_to(1500ms), [this] {
    if (world_.is_calm) return;
    act_and_repeat();
    if (world_.timeline.one_in(12)) return cause_fault();
    users_.act();
  });
}

void Simulation::step() {
  world_.timeline.run_next();
  ++counts_->events;
  if (!world_.daemon) return;
  if (world_.timeline.daemon_is_dead()) return bury_daemon();
  promises_.check_after_event();
}

void Simulation::run(int64_t events, Counts& counts) {
  counts_ = &counts;
  boot();
  for (int64_t i = 0; i < events; ++i) step();
  world_.is_calm = true;
  const Duration deadline = world_.timeline.elapsed() + 30min;
  const auto is_busy = [this] {
    return !world_.is_serving() || !world_.daemon->table.all().empty() ||
           !world_.kernel.all().empty();
  };
  // The last changes are written a moment after they were made.
  for (Duration busy_at = world_.timeline.elapsed();
       world_.timeline.elapsed() < std::min(deadline, busy_at + 6s) || !world_.daemon; step()) {
    if (is_busy()) busy_at = world_.timeline.elapsed();
  }
  promises_.check_at_end();
  counts.commands += static_cast<int64_t>(promises_.commands_run());
}

}  // namespace gl::simulation
