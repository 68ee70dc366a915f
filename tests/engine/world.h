#pragma once

#include "daemon/scheduling/job_system.h"
#include "fake_gpus.h"
#include "fake_store.h"

namespace gl::simulation {

/// The simulated machine.
struct World {
  explicit World(uint64_t seed)
      : timeline(seed),
        store(timeline),
        kernel(timeline),
        gpus(timeline, kernel, static_cast<int>(timeline.between(1, 6))) {
    config.grace = 2s;
    config.policy.preempt_grace = 3s;
    if (timeline.one_in(4)) config.policy.stagger = 1s;
    config.release_unused = 4s;
    config.keep_place = 40s;
    config.policy.first_earmark = 5s;
    config.policy.order = timeline.one_in(2) ? Order::kFifo : Order::kFair;
    if (timeline.one_in(3)) config.limits.gpus = std::max(gpus.count() - 1, 1);
  }

  /// Whether a client can connect.
  [[nodiscard]] bool is_serving() const {
    return daemon && !timeline.daemon_is_dead() && (!gpus.gpus().empty() || gpus.is_offline());
  }

  Timeline timeline;
  FakeStore store;
  FakeKernel kernel;
  FakeGpus gpus;
  daemon::Config config;
  std::unique_ptr<daemon::JobSystem> daemon;  ///< Null while it is down.
  bool is_calm = false;                       ///< No more requests, and no more faults.
};

}  // namespace gl::simulation
