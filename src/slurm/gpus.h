// The cluster's GPUs, as sinfo and scontrol describe them.
#pragma once

#include <map>

#include "protocol/views.h"

namespace gl::slurm {

Result<std::vector<protocol::GpuView>> list_gpus();

/// The GPUs of these jobs, or of all if none is named, by their nodes as Slurm abbreviates them.
std::map<JobId, std::map<std::string, std::vector<int>>> gpus_by_job(const Strings& ids);

/// Slurm's name for the model and a colon, for --gres; empty if `model` is. The result is never the
/// user's own text.
Result<std::string> type_of(const std::string& model);

}  // namespace gl::slurm
