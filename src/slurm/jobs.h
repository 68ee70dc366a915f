// Slurm's jobs and cards, as our views.
#pragma once

#include "protocol/views.h"

namespace gl::slurm {

/// An array's id names the whole sweep.
Result<protocol::JobView> show_job(JobId id);
Result<protocol::Overview> overview(bool as_table);
/// The caller's job that has this token, if Slurm has taken it.
std::optional<protocol::JobView> find_run(const std::string& token);

/// Where a batch script leaves its exit status, for when Slurm has forgotten the job.
std::string status_path(std::string_view id);
std::string log_path(std::string_view id, std::string_view stream);

}  // namespace gl::slurm
