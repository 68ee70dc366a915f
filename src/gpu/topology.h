#pragma once

#include <vector>

#include "core/gpu.h"
#include "core/text.h"
#include "gpu/nvml_library.h"

namespace gl {

/// For each card, its `Gpu::links`. A null card has no link.
Strings read_links(const nvml::Library& library, const std::vector<nvml::Device>& devices);

}  // namespace gl
