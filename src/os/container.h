#pragma once

#include <optional>

#include "model/job.h"

namespace gl::os {

/// If the process is in a container of Docker, Podman, containerd or CRI-O, the user whose runtime
/// made it. Anyone can give a cgroup of their own such a name, and is then that user.
std::optional<UserId> starter_of_container(int pid);

/// Whether some ancestor of the process is the root process with which Grid Engine, Slurm,
/// HTCondor, Mesos, PBS or LSF starts a job.
bool descends_from_scheduler(int pid);

}  // namespace gl::os
