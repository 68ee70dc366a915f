#pragma once

#include <functional>
#include <vector>

#include "base/text.h"
#include "gpu/nvml_library.h"
#include "model/gpu.h"

namespace gl {

/// For each GPU, its `Gpu::links`. A null GPU has no link. `on_progress` is called for each pair.
Strings read_links(const nvml::Library& library, const std::vector<nvml::Device>& devices,
                   const std::function<void()>& on_progress);

/// The processors near the GPU, like "0-15"; empty if the driver does not say.
std::string read_near_cores(const nvml::Library& library, nvml::Device device);

}  // namespace gl
