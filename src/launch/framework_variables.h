// The variables that tell CUDA, ROCm and the frameworks on them what a job may use. Each is
// NAME=VALUE, or a NAME to remove. `own` are always the job's --env variables.
#pragma once

#include <optional>
#include <string>

#include "base/text.h"
#include "base/units.h"

namespace gl::launch {

/// What tells CUDA, or ROCm, to use these GPUs.
Strings mask_variables(const std::string& mask, bool amd, const Strings& own = {});
/// The variable that chooses which of ROCm's masks a job gets.
constexpr const char* kRocmChoice = "GPU_LEASE_ROCM_MASK";

/// Fails if GPU_LEASE_ROCM_MASK, in `own` or else in the environment, has no meaning.
Result<> check_rocm_choice(const Strings& own);
/// What makes PyTorch meet on this port, less each variable that the user has set.
Strings port_variables(int port, const Strings& own);
/// Tells a job that has booked processors how many threads to start, unless the user has.
Strings thread_variables(int cpus, size_t gpus, const Strings& own);
/// Sets GPU_LEASE_DEADLINE, or with no deadline removes one that was inherited.
std::string deadline_variable(std::optional<Duration> deadline);
/// Keeps JAX and TensorFlow within a sharing job's `permille` of each GPU, as they would otherwise
/// take most of a GPU as they start. What the user has set stays, and what was set for an enclosing
/// job's share is removed.
Strings share_variables(std::optional<int> permille, const Strings& own, const Strings& arguments);

}  // namespace gl::launch
