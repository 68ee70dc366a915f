// Slurm's jobs, as our views.
#pragma once

#include "protocol/views.h"

namespace gl::slurm {

/// An array's id names the whole sweep.
Result<protocol::JobView> show_job(JobId id);
Result<protocol::Overview> overview(bool as_table, const protocol::JobSelection& only = {});
/// The caller's job that has this token, if Slurm has taken it.
std::optional<protocol::JobView> find_run(const std::string& token);
/// Whether it had run for its whole time limit by then, as far as Slurm's whole seconds tell.
bool had_used_its_time(const protocol::JobView& job, Duration by);

/// What scancel and scontrol take: they do not know a task of an array by its own id.
Result<std::string> name_for_slurm(const protocol::JobView& job);

}  // namespace gl::slurm
