// The tasks of one `srun`, inside a job that has what they need.
#pragma once

#include "lookalike/shape.h"

namespace gl::lookalike {

/// Tells an `srun` that it is to start the tasks, for the `srun` that is its parent.
constexpr const char* kPlacedVariable = "GPU_LEASE_SLURM_PLACED";

/// Starts the tasks and waits for them. Returns the highest of their exit statuses.
Result<int> run_step(const Given& given, const Shape& shape);

}  // namespace gl::lookalike
