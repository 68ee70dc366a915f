#pragma once

#include "model/job.h"

namespace gl::store {

/// What is stored of a job's status and sequel. The rest is found out again after a restart.
struct StoredStatus {
  JobState state = JobState::kQueued;
  Phase phase = Phase::kCommand;
  std::optional<Duration> ended_at;
  std::optional<Duration> kill_due;
  bool owes_sigterm = false;
  bool requeues = false;
  bool is_final = false;
  bool restarts = false;
};

StoredStatus stored_status_of(const Job& job);
Status status_from(const StoredStatus& stored, const Job& job);

}  // namespace gl::store
