#pragma once

#include "daemon/config.h"
#include "daemon/tenants.h"

namespace gl::daemon {

/// Whether one of `gpus.exclude`'s entries names this GPU, or the card of this slice.
bool is_named_by(const std::string& id, const Gpu& gpu);

/// Fills in what the configuration makes of a reading: which processes block the GPU, how much
/// memory the others take, and whether the GPU is in the pool.
void judge_gpu(Gpu& gpu, const std::vector<Gpu>& machine, const Config& config, Tenants& tenants);

}  // namespace gl::daemon
