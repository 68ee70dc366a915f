#pragma once

#include <optional>
#include <string>

#include "gpu/nvml_library.h"

namespace gl {

/// Why Fabric Manager has not made the GPU ready, in which case CUDA fails with error 802. Empty
/// if it is ready, or needs no fabric.
std::string fabric_fault(const nvml::Library& library, nvml::Device device);

/// Whether the driver wants the GPU reset; nothing if it is too old to say.
std::optional<bool> needs_reset(const nvml::Library& library, nvml::Device device);

}  // namespace gl
