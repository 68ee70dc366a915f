#pragma once

#include "base/error.h"
#include "base/text.h"

namespace gl {

/// The UUIDs of the GPUs that CUDA shows this process, without their "GPU-" or "MIG-".
Result<Strings> list_cuda_gpus(const std::string& library);

}  // namespace gl
