#pragma once

#include "daemon/enforce/escalation.h"
#include "daemon/report/idle_times.h"
#include "daemon/scheduling/scheduler_service.h"

namespace gl::daemon {

/// Takes idle GPUs back for those who wait, if the policy says so.
class IdleRule {
 public:
  IdleRule(RuleParts parts, const IdleTimes& idle_times, const SchedulerService& scheduler,
           const PlanClock& plan_clock)
      : parts_(parts), idle_times_(idle_times), scheduler_(scheduler), plan_clock_(plan_clock) {}

  /// After a reading with utilisation.
  void check();

 private:
  /// How long each has been idle.
  using Idlers = std::map<JobId, Duration>;

  /// A waiter that could use one of the job's GPUs, and could start if all idle jobs went; or 0.
  [[nodiscard]] JobId wanted_by(const Job& job, const WaitExplainer::Queue& queue,
                                const Idlers& idlers) const;
  [[nodiscard]] bool is_any_job_ending() const;
  void reclaim(const Idlers& idlers);

  RuleParts parts_;
  const IdleTimes& idle_times_;
  const SchedulerService& scheduler_;
  const PlanClock& plan_clock_;
};

}  // namespace gl::daemon
