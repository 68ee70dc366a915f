#pragma once

#include "daemon/jobs/dependency_gate.h"
#include "daemon/scheduling/booking_expiry.h"
#include "daemon/scheduling/run_history.h"
#include "daemon/scheduling/waiting_clients.h"

namespace gl::daemon {

/// All that decides about jobs, wired together. It reaches the outside only through the interfaces
/// of `World`, so the daemon runs it on Linux and the seeded tests run it on fakes.
struct JobSystem {
  struct World {
    Clock& clock;
    store::Store& store;
    Processes& processes;
    JobHost& host;
    Gpus& gpus;
    NameOf name_of;
    size_t at_once = DependencyGate::kAtOnce;  ///< Tests lower it, to have small work sliced.
  };

  JobSystem(const World& world, const Config& config);

  /// Reads what the last daemon left, and writes nothing.
  Result<> load(store::Store& store);
  /// Follows the running jobs and the waiting clients again.
  void recover();
  /// Queues the submitted jobs again, the first time that it is called. A queue is indexed by the
  /// GPUs, so it saves work to call this only when they are known.
  void restore_queue();

  /// For each GPU that has just been read.
  void judge(Gpu& gpu, const std::vector<Gpu>& machine) {
    inventory.take_in(gpu, machine, scheduler.first_waiter());
  }
  /// After each reading: ends the jobs that the driver has let go of, and starts others.
  void advance();
  /// Call each second, and before a clean stop.
  void save();

  PlanClock plan_clock;
  Slicer slicer;
  Backlog backlog;
  JobTable table;
  Journal journal;
  EnvironmentStore environments;
  JobEngine engine;
  DependencyGate gate;
  Outages outages;
  HostInventory host_inventory;
  GpuInventory inventory;
  Accounts accounts;
  RunHistory run_history;
  BookingExpiry booking_expiry;
  Releases releases;
  SchedulerService scheduler;
  WaitingClients waiting_clients;

 private:
  bool is_queue_restored_ = false;
};

}  // namespace gl::daemon
