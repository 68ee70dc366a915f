#pragma once

#include "daemon/host/job_files.h"

namespace gl::daemon {

/// For the mail about a job that did not succeed: the end of its errors, or a sweep's failed tasks.
/// It reads the logs and the database, so it is not for the loop.
std::string failure_text(const Job& job, const JobFiles& files, const std::string& database);

}  // namespace gl::daemon
