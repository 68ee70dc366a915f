#pragma once

#include "core/error.h"
#include "core/text.h"

namespace gl {

/// The UUIDs of the cards that CUDA shows this process, without their "GPU-" or "MIG-".
Result<Strings> list_cuda_cards(const std::string& library);

}  // namespace gl
