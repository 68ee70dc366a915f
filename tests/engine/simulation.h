#pragma once

#include "users.h"

namespace gl::simulation {

struct Counts {
  int64_t events = 0;
  int64_t commands = 0;
  int64_t crashes = 0;
  int64_t power_cuts = 0;
};

/// One machine's life, all of which follows from the seed.
class Simulation {
 public:
  explicit Simulation(uint64_t seed)
      : world_(seed),
        promises_(world_),
        host_(world_, promises_,
              [this](const Job& outer, int pid) { users_.run_inside(outer, pid); }),
        users_(world_, promises_, host_) {}

  /// Users and faults strike for this many events, and then every job must end. Adds to `counts`,
  /// and throws `BrokenPromise`.
  void run(int64_t events, Counts& counts);

 private:
  void boot();
  void start_daemon();
  void tick();
  void bury_daemon();
  void act_and_repeat();
  void cause_fault();
  void cut_power();
  void step();

  World world_;
  Promises promises_;
  FakeHost host_;
  Users users_;
  Counts* counts_ = nullptr;
};

}  // namespace gl::simulation
