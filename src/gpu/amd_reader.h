#pragma once

#include "core/error.h"
#include "core/gpu.h"

namespace gl {

/// AMD's cards and their partitions, from the kernel's KFD files, in the order in which ROCm
/// numbers them. `root` stands for /. None if there is no such driver.
std::vector<Gpu> read_amd_cards(const std::string& root);

}  // namespace gl
