// The environment of a job of sbatch or srun.
#pragma once

#include "lookalike/shape.h"

namespace gl::lookalike {

/// The SLURM_ variables that are known at submit, some of them with placeholders.
Strings variables_for(const Given& given, const Shape& shape, const Strings& labels);

/// Text in which nothing is taken for one of gpu-lease's placeholders.
std::string as_literal(std::string text);

/// Applies --export to an environment, and returns the assignments that it has besides.
Strings apply_export(const Given& given, Strings& environment);

}  // namespace gl::lookalike
