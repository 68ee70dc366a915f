// The life of a job, as a pure function. It has no clock and makes no system call.
#pragma once

#include "model/job_effects.h"

namespace gl {

/// What `step` needs to know besides the job and the event.
struct StepContext {
  Moment now;
  Duration grace{};        ///< Between SIGTERM and SIGKILL, without --grace.
  Duration keep_place{};   ///< How long a job may be `Away`.
  Duration awake_since{};  ///< The time of day when this daemon started.
  Duration preempt_grace{};
  JobId latest_job = 0;
};

/// Changes the job as the event demands, and says what is to be done about that.
Effects step(Job& job, const Event& event, const StepContext& context);

/// When the job next needs `TimerFired`, on the steady clock. Timers follow from the status, so
/// none can be left over from an earlier one.
std::optional<Duration> next_deadline(const Job& job);

}  // namespace gl
