#include "daemon/scheduling/job_system.h"

namespace gl::daemon {

JobSystem::JobSystem(const World& world, const Config& config)
    : plan_clock(world.clock),
      slicer(world.clock),
      backlog(world.clock),
      journal(world.clock, world.store, table),
      environments(journal),
      engine({world.clock, backlog, config, table, journal, environments, world.processes,
              world.host, world.gpus}),
      gate(world.clock, slicer, backlog, table, journal, engine, world.at_once),
      outages(journal),
      host_inventory(config, table, world.host.resources()),
      inventory({world.clock, plan_clock, config, table, world.gpus, world.processes, outages,
                 host_inventory, world.name_of}),
      accounts(plan_clock, config, journal, world.gpus),
      run_history(journal),
      booking_expiry({world.clock, config, table, engine, world.gpus, inventory.processes()}),
      releases(world.clock, config, table, engine, world.gpus, inventory.processes()),
      scheduler({world.clock, plan_clock, config, table, journal, engine, world.gpus,
                 world.processes, inventory, host_inventory, accounts, run_history.run_times(),
                 releases, world.name_of, [this] { waiting_clients.after_pass(); }}),
      waiting_clients({world.clock, backlog, config, table, engine, world.gpus, inventory, releases,
                       scheduler}) {
  engine.subscribe([this](const JobChange& change) {
    inventory.on_change(change);
    accounts.on_change(change);
    run_history.on_change(change);
    booking_expiry.on_change(change);
    releases.on_change(change);
    scheduler.on_change(change);
    waiting_clients.on_change(change);
    environments.on_change(change);
    gate.on_change(change);
  });
}

Result<> JobSystem::load(store::Store& store) {
  auto loaded = environments.load(store);
  if (loaded) loaded = engine.load(store);
  if (loaded) loaded = scheduler.load(store);
  if (loaded) loaded = accounts.load(store);
  if (loaded) loaded = run_history.load(store);
  if (loaded) loaded = outages.load(store);
  return loaded;
}

void JobSystem::recover() {
  environments.drop_all_unused();
  engine.recover();
}

void JobSystem::restore_queue() {
  if (std::exchange(is_queue_restored_, true)) return;
  // Adapt while the queue has only the waiting clients, so that a long queue is not sorted twice.
  scheduler.adapt_to_gpus();
  gate.recover();
}

void JobSystem::advance() {
  releases.advance();
  scheduler.pass();
  // A job's end was to share a write with its successor's start, which has now had its chance.
  if (journal.is_write_awaited() && !engine.awaits_supervisor()) (void)journal.write();
}

void JobSystem::save() {
  accounts.save();
  run_history.save();
  scheduler.save_promise();
}

}  // namespace gl::daemon
