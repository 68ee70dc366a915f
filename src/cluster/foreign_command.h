#pragma once

#include "cluster/given_gpus.h"
#include "launch/command.h"

namespace gl::cluster {

/// The job is ours if its variables are set, unless another scheduler's job has inherited them.
Result<GivenGpus> find_own_gpus();

launch::Placement placement_of(const GivenGpus& given);

/// Fills the placeholders, and adds our variables and any mask that is missing.
Result<launch::Command> prepare_foreign_command(const launch::CommandTemplate& command,
                                                const GivenGpus& given,
                                                const launch::Placement& placement);

}  // namespace gl::cluster
