// Where the tasks of a step read and write.
#pragma once

#include <array>

#include "launch/file_pattern.h"
#include "lookalike/flags.h"
#include "os/fd.h"

namespace gl::lookalike {

/// A task's descriptors 0 to 2. With an empty one, it keeps that of `srun`.
using TaskStreams = std::array<os::Fd, 3>;

/// Copying is done by helper processes, which go on while a stop has `srun` itself paused.
struct StepStreams {
  std::vector<TaskStreams> tasks;
  std::vector<int> labellers;  ///< Each ends when it has written all of one task's stream.
};

Result<StepStreams> open_streams(const Given& given, int tasks, launch::PatternValues values);

}  // namespace gl::lookalike
