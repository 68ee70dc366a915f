#pragma once

#include <functional>
#include <vector>

#include "core/gpu.h"
#include "core/text.h"
#include "gpu/nvml_library.h"

namespace gl {

/// For each card, its `Gpu::links`. A null card has no link. `on_progress` is called for each pair.
Strings read_links(const nvml::Library& library, const std::vector<nvml::Device>& devices,
                   const std::function<void()>& on_progress);

}  // namespace gl
