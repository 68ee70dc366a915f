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
  bool has_default_limit = false;
  bool preemptible = false;
  bool is_short = false;
  JobId sweep = 0;
  HostAmount host;
  std::optional<Duration> begin;  ///< Of a booking.
  Duration submitted{};

  // What became of it.
  std::optional<Duration> started;  ///< The last time.
  std::optional<Duration> ended;
  Duration done{};  ///< Of `run`, before it was last preempted.
  int preemptions = 0;
  JobId behind = 0;
  std::optional<Duration> requeued;

  /// All the time that it did not run.
  [[nodiscard]] Duration wait() const { return ended ? *ended - submitted - run : kNever; }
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
      : gpus(std::move(machine)), policy(rules), scheduler(policy, shares, run_times) {
    for (const Gpu& gpu : gpus)
      pool.gpus.push_back({&gpu, GpuState::kFree, true, gpu.memory_total.value_or(0)});
    shares.set_half_life(policy.half_life);
    scheduler.adapt(pool.gpus);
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

  /// A reservation for the job's limit. Returns 0 if it could not be kept.
  JobId book(ModelJob job, Duration begin) {
    Booking booking{.id = std::ssize(jobs) + 1,
                    .count = static_cast<size_t>(job.request.count),
                    .share = job.request.booking(),
                    .from = begin,
                    .until = begin + job.limit,
                    .due = begin + job.limit};
    for (size_t i = 0; i < gpus.size(); ++i) booking.suitable[i] = job.request.accepts(gpus[i]);
    booking.gpus = scheduler.offer(pool, booking, now).gpus;
    if (booking.gpus.none()) return 0;
    job.begin = job.submitted = begin;
    jobs[booking.id] = std::move(job);
    pool.bookings.push_back(booking);
    return booking.id;
  }

  void join(JobId id) {
    const ModelJob& job = jobs.at(id);
    scheduler.add({.id = id,
                   .uid = job.uid,
                   .agent = job.agent,
                   .request = &job.request,
                   .length = job.limit,
                   .since = job.requeued.value_or(job.submitted),
                   .priority = job.priority,
                   .waits = job.waits,
                   .preemptible = job.preemptible,
                   .is_short = job.is_short,
                   .job_class = class_of(job),
                   .behind = job.behind,
                   .host = job.host},
                  now);
  }

  /// Starts and preempts whatever the scheduler says. Filler uses all of its grace period, and
  /// gets nothing done in it.
  Decisions step() {
    Decisions decisions = scheduler.decide(pool, now);
    for (const Start& start : decisions.starts) {
      ModelJob& job = jobs.at(start.id);
      job.started = now;
      scheduler.remove(start.id, true, now);
      std::erase_if(pool.bookings, [&](const Booking& one) { return one.id == start.id; });
      const Duration due = std::min(job.begin.value_or(now) + job.limit, kNever);
      pool.leases.push_back({start.id, job.uid, job.agent, start.gpus, job.request.booking(), now,
                             due, class_of(job), job.preemptible});
      pool.leases.back().host = job.host;
    }
    for (const Preemption& preemption : decisions.preemptions) preempt(preemption.filler);
    for (const DelayedStart& start : decisions.delayed) {
      for (const JobId id : start.filler) preempt(id);
    }
    review_at_ = decisions.review_at;
    return decisions;
  }

  /// When a job next ends, a booking begins, or the scheduler wants another look.
  [[nodiscard]] Duration next_event() const {
    Duration next = review_at_;
    for (const Lease& lease : pool.leases) next = std::min(next, end_of(lease));
    for (const Booking& booking : pool.bookings) {
      if (booking.from > now) next = std::min(next, booking.from);
    }
    return next;
  }

  /// Ends the jobs that are over by then.
  void advance(Duration to) {
    now = to;
    for (const Booking& booking : pool.bookings) {
      if (booking.from <= now && scheduler.find(booking.id) == nullptr) join(booking.id);
    }
    std::erase_if(pool.leases, [this](const Lease& held) {
      if (end_of(held) > now) return false;
      ModelJob& job = jobs.at(held.id);
      if (held.is_ending) {
        job.behind = std::ssize(jobs);
        job.requeued = now;
        join(held.id);
        return true;
      }
      job.ended = now;
      if (job.preemptible) return true;
      const Weight weight = weight_of(held.gpus.size(), held.share, kGpuSize);
      shares.add({job.uid, job.agent}, {shares.accrued(weight, held.started, now), now});
      run_times.add(held.job_class, now - held.started, true);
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
  RunTimes run_times;
  Scheduler scheduler;
  Pool pool;
  std::map<JobId, ModelJob> jobs;
  Duration now{};

 private:
  /// With no commands to tell them apart, a user's jobs are alike if they ask for the same.
  static JobClass class_of(const ModelJob& job) {
    const uint64_t like = (job.request.memory * kMostGpus + job.request.count) * 31 + job.uid;
    return {job.sweep, like, false, job.has_default_limit || job.limit == kNever};
  }

  [[nodiscard]] Duration end_of(const Lease& lease) const {
    const ModelJob& job = jobs.at(lease.id);
    if (lease.is_ending) return lease.due;
    return job.begin ? lease.due : lease.started + job.run - job.done;
  }

  void preempt(JobId id) {
    for (Lease& lease : pool.leases) {
      if (lease.id != id || std::exchange(lease.is_ending, true)) continue;
      lease.due = now + policy.preempt_grace;
      jobs.at(id).done += now - lease.started;
      ++jobs.at(id).preemptions;
    }
  }

  Duration review_at_ = kNever;
};

}  // namespace gl::bench
