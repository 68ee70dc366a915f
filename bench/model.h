// The product's scheduler on an imaginary machine, with a clock that jumps from event to event.
#pragma once

#include <algorithm>
#include <map>

#include "sched/scheduler.h"

namespace gl::bench {

struct ModelJob {
  UserId uid = 0;
  std::string agent;
  GpuRequest request;
  Duration limit = kNever;
  Duration run{};
  int priority = 0;
  bool waits = true;
  Duration submitted{};
  std::optional<Duration> started;
};

class Model {
 public:
  static constexpr Bytes kGpuSize = 80'000 * kMiB;

  static std::vector<Gpu> plain_gpus(int count) {
    std::vector<Gpu> gpus;
    gpus.reserve(count);
    for (int index = 0; index < count; ++index)
      gpus.push_back({.names = {index, formatted("GPU-{}", index)}, .memory_total = kGpuSize});
    return gpus;
  }

  Model(std::vector<Gpu> machine, Policy rules)
      : gpus(std::move(machine)), policy(rules), scheduler(policy, shares) {
    for (const Gpu& gpu : gpus)
      pool.gpus.push_back({&gpu, GpuState::kFree, true, gpu.memory_total.value_or(0)});
    shares.set_half_life(policy.half_life);
    scheduler.queue().adapt(policy.order, pool.gpus);
  }
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  JobId submit(ModelJob draft) {
    const JobId id = std::ssize(jobs) + 1;
    draft.submitted = now;
    jobs[id] = std::move(draft);
    join(id);
    return id;
  }

  void join(JobId id) {
    const ModelJob& job = jobs.at(id);
    scheduler.queue().add({id, job.uid, job.agent, &job.request, job.limit, job.submitted,
                           job.priority, false, false, job.waits},
                          now);
  }

  /// Starts whatever the scheduler says.
  Decisions step() {
    Decisions decisions = scheduler.decide(pool, now);
    for (const Start& start : decisions.starts) {
      ModelJob& job = jobs.at(start.id);
      job.started = now;
      scheduler.remove(start.id, true, now);
      pool.leases.push_back({start.id, job.uid, job.agent, start.gpus, job.request.booking(), now,
                             std::min(now + job.limit, kNever)});
    }
    hold_ends_ = decisions.earmark_ends.value_or(kNever);
    return decisions;
  }

  /// When a job or a hold next ends.
  [[nodiscard]] Duration next_event() const {
    Duration next = hold_ends_;
    for (const Lease& job : pool.leases) next = std::min(next, job.started + jobs.at(job.id).run);
    return next;
  }

  /// Ends the jobs that are over by then.
  void advance(Duration to) {
    now = to;
    std::erase_if(pool.leases, [this](const Lease& held) {
      const ModelJob& job = jobs.at(held.id);
      if (held.started + job.run > now) return false;
      const Weight weight = weight_of(held.gpus.size(), held.share, kGpuSize);
      shares.add({job.uid, job.agent}, {shares.accrued(weight, held.started, now), now});
      return true;
    });
  }

  /// Goes through the events before then.
  void run_until(Duration moment) {
    for (step(); next_event() < moment; step()) advance(next_event());
    if (moment < kNever) advance(moment);
  }

  std::vector<Gpu> gpus;
  Policy policy;
  FairShare shares;
  Scheduler scheduler;
  Pool pool;
  std::map<JobId, ModelJob> jobs;
  Duration now{};

 private:
  Duration hold_ends_ = kNever;
};

}  // namespace gl::bench
