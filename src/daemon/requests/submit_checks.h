// What can be checked of a background job from the request alone. Any thread may call these.
#pragma once

#include "model/job.h"

namespace gl::daemon {

constexpr size_t kMostDependencies = 10'000;

/// Returns the points of a sweep, or the one task of any other job.
Result<std::vector<Task>> check_submission(const Job& draft, const Strings& environment);

/// Whether the placeholders of a job could be filled for this task, with the GPUs that it asks for.
Result<> check_placeholders(const Job& job, const Task& task);

}  // namespace gl::daemon
