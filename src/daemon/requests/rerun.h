// What `rerun` and `rerun --failed` share.
#pragma once

#include "daemon/requests/submission.h"

namespace gl::daemon {

/// The job, if it is one that the caller has submitted.
Result<Job> recall_for_rerun(const Submitting& with, const Call& call, JobId id);

/// Takes a job out of its reservation, if that has ended.
void leave_ended_reservation(const Submitting& with, Job& job);

}  // namespace gl::daemon
