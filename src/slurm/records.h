// What is kept beside the logs, as Slurm forgets a job some minutes after its end.
#pragma once

#include "protocol/messages.h"

namespace gl::slurm {

std::string log_path(std::string_view id, std::string_view stream);

/// Lines for a batch script, which record `$status` and `$began`. `token` names a sweep.
std::string recording_lines(const std::string& token, int tasks);
Result<> record_plan(const std::string& token, const SweepPlan& plan);
/// Only its owner can tell more of a task than its position.
Task task_at(const std::string& token, int position);
/// Makes the sweep fail if a task that Slurm no longer lists has not succeeded.
void add_forgotten_tasks(const std::string& token, protocol::JobView& sweep);
Result<protocol::JobView> recall(JobId id);

}  // namespace gl::slurm
