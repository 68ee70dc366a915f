#pragma once

#include "gpu/nvml_library.h"
#include "model/gpu.h"

namespace gl {

struct Slice {
  nvml::Device device = nullptr;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
};

/// Nothing unless the GPU is in MIG mode.
std::optional<std::vector<Slice>> list_slices(const nvml::Library& library, nvml::Device gpu);

/// Adds the two capability nodes that a process needs to use the slice. `root` stands for /.
bool add_capabilities(const std::string& root, const Slice& slice, Gpu& gpu);

}  // namespace gl
