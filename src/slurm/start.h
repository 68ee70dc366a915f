// Starting jobs: with sbatch (submit.cc), with srun (run.cc), and then on each node (task.cc).
#pragma once

#include "protocol/messages.h"

namespace gl::slurm {

Result<protocol::SubmitReply> submit(const JobRequest& request);
/// Returns the exit status of `run`.
Result<int> run(const protocol::ForeignRun& plan);
/// On a node: becomes the job's command. If that cannot be, returns the exit status and why.
std::pair<int, std::string> become_task(const protocol::ForeignRun& plan);

}  // namespace gl::slurm
