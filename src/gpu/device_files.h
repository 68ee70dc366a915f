#pragma once

#include "gpu/nvml_library.h"
#include "model/gpu.h"

namespace gl {

/// Fills in the path, devices, family and lockable files of an NVIDIA GPU, from its minor.
void find_device_files(const nvml::Library& library, nvml::Device device, Gpu& gpu);

}  // namespace gl
