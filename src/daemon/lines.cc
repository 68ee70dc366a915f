#include "daemon/lines.h"

#include "os/clock.h"

namespace gl::daemon {

Lines::Lines(const Config& config)
    : config_(config), boot_time_(os::wall_time() - os::monotonic_time()) {
  schedulers_.try_emplace(0, config.policy, shares_);
}

Duration Lines::now() const { return from_monotonic(os::monotonic_time()); }

Duration Lines::drift() const {
  return std::chrono::round<std::chrono::seconds>(os::wall_time() - now());
}

Waiter Lines::waiter_for(const LiveJob& job) const {
  return {.id = job.id,
          .uid = job.uid,
          .agent = job.spec->agent,
          .request = &job.spec->gpus,
          .length = job.terms.time_limit ? *job.terms.time_limit + config_.grace : kNever,
          .since = job.submitted_at,
          .priority = job.terms.priority,
          .promoted = job.promoted,
          .background = job.kind == JobKind::kBackground,
          .waits = job.waits};
}

void Lines::set(LiveJob& job, bool in_line) {
  if (std::exchange(job.in_line, in_line) == in_line) return;
  Scheduler& scheduler = schedulers_.try_emplace(job.parent, config_.policy, shares_).first->second;
  if (in_line) return scheduler.queue().add(waiter_for(job), now());
  scheduler.remove(job.id, job.state == JobState::kRunning, now());
  if (job.parent != 0 && scheduler.queue().size() == 0) schedulers_.erase(job.parent);
}

void Lines::update(const LiveJob& job) {
  if (job.in_line) schedulers_.at(job.parent).queue().update(waiter_for(job));
}

void Lines::set_away(const LiveJob& job) {
  if (job.in_line) schedulers_.at(job.parent).set_away(job.id);
}

void Lines::set_suspended(const LiveJob& job, bool suspended) {
  if (job.in_line) schedulers_.at(job.parent).set_suspended(job.id, suspended);
}

}  // namespace gl::daemon
