#pragma once

#include "lookalike/shape.h"

namespace gl::lookalike {

/// What tells one task of a step its rank and its GPUs, as NAME=VALUE or as a NAME to remove.
Result<Strings> task_variables(const Given& given, const Shape& shape, int step, int rank);

}  // namespace gl::lookalike
