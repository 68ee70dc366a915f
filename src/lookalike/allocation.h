// What sbatch and srun have in common: Slurm's flags as a job's request.
#pragma once

#include "lookalike/shape.h"

namespace gl::lookalike {

/// Adds the flags and refusals that both commands have to those of one.
Syntax with_allocation_flags(Syntax own);

/// Refuses the values that need more than this machine, or more than gpu-lease does.
Result<> check_placement(const Given& given);

/// Whether --open-mode asks for files to be appended to.
Result<bool> read_appending(const Given& given);

/// A request with all but its script, and with the SLURM_ variables that are known at submit.
Result<JobRequest> read_allocation(const Given& given, const Shape& shape,
                                   const std::string& default_name);

}  // namespace gl::lookalike
