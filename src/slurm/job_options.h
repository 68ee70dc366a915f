// A request as the options and the command that sbatch and srun are given.
#pragma once

#include "model/job_request.h"
#include "slurm/tag.h"

namespace gl::slurm {

/// What sbatch and srun have in common. A user's text is only ever the value of an option.
Result<Strings> options_for(const JobRequest& request, Tag tag);

/// The command that each node runs.
Result<Strings> task_command(JobRequest job);

/// Slurm queues some jobs that can never run, as one with more nodes than there are.
Result<> check_possible(Strings options);

int cpus_per_node(const Spec& job);

}  // namespace gl::slurm
