// The GPUs that an admin keeps for jobs with a short time limit.
#pragma once

#include "daemon/runtime/config.h"

namespace gl::daemon {

/// Whether the job may have them. Filler gives way to short jobs, a job inside another takes no
/// more GPUs, and another scheduler's limits are not ours to know.
bool counts_as_short(const Job& job, const Config& config);

/// Fails if the job's request could be met only with them, and it is not short.
Result<> check_short_gpus(const Job& job, const std::vector<Gpu>& gpus, const Config& config);

}  // namespace gl::daemon
