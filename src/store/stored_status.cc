#include "store/stored_status.h"

namespace gl::store {

StoredStatus stored_status_of(const Job& job) {
  const auto* stopping = std::get_if<Stopping>(&job.status);
  return {job.state(),
          job.phase(),
          job.ended_at(),
          stopping != nullptr ? std::optional(stopping->kill_due) : std::nullopt,
          stopping != nullptr && stopping->owes_sigterm,
          job.attempt->sequel == Sequel::kRequeue,
          job.attempt->sequel == Sequel::kEnd,
          job.attempt->sequel == Sequel::kRestart};
}

Status status_from(const StoredStatus& stored, const Job& job) {
  if (stored.state != JobState::kQueued && stored.state != JobState::kRunning)
    return Ended{stored.state, {stored.ended_at.value_or(Duration())}};
  if (job.is_sweep()) return Summing{};
  if (stored.state == JobState::kQueued)
    return job.rules().has_client ? Status(Waiting{}) : Blocked{};
  switch (stored.phase) {
    case Phase::kSettling: return Settling{};
    case Phase::kLeftovers: return Lingering{};
    case Phase::kStopping:
      return Stopping{{}, stored.kill_due.value_or(Duration()), stored.owes_sigterm};
    case Phase::kReleasing: return Releasing{};
    case Phase::kCommand: break;
  }
  // A supervisor that is on record may have been told to run the command.
  const bool cannot_have_run = job.rules().is_launched && job.attempt->supervisor.pid == 0;
  return cannot_have_run ? Status(Starting{}) : Running{};
}

}  // namespace gl::store
