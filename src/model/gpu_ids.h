#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "model/gpu.h"

namespace gl {

/// A PCI address as sysfs spells it ("0000:8f:00.0"), from that, NVML's or lspci's spelling.
std::optional<std::string> normal_pci_address(std::string_view text);

/// The position in `gpus` of the GPU that `id` names: an index, a PCI address, or a UUID or the
/// unique start of one.
Result<size_t> find_gpu(std::string_view id, std::span<const GpuNames> gpus);

}  // namespace gl
