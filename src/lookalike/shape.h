// How many tasks a job or step has, and what they take.
#pragma once

#include "lookalike/flags.h"
#include "model/job_request.h"

namespace gl::lookalike {

/// A member that is 0 was not asked for.
struct Shape {
  int tasks = 1;
  bool names_tasks = false;
  int cpus = 1;  ///< As Slurm would allocate them.
  int cpus_per_task = 0;
  bool names_cpus = false;
  std::optional<int> gpus;
  int gpus_per_task = 0;
  int tasks_per_gpu = 0;
  std::string gpu_type;
  Bytes ram = 0;

  /// Puts the GPUs, processors and memory in a request.
  void book(Spec& spec) const;
};

Result<Shape> read_shape(const Given& given);

}  // namespace gl::lookalike
