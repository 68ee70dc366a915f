#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/messages.h"

namespace gl::launch {

// CUDA numbers the GPUs that a process can open, from 0 and in PCI order. A fence, ours or
// another scheduler's, therefore changes what each number in CUDA_VISIBLE_DEVICES means.

/// The host indices of the GPUs that the caller can open. A GPU with no file counts.
std::vector<int> reachable_indices(const std::vector<protocol::DeviceFile>& files);

/// Fails if the caller can open none of the machine's GPUs, as in many sandboxes.
Result<> check_any_reachable(const std::vector<protocol::DeviceFile>& files);

/// CUDA_VISIBLE_DEVICES for a command that gets `gpus` and can open the GPUs in `reachable`.
Result<std::string> cuda_mask(const std::vector<GpuNames>& gpus, const std::vector<int>& reachable);

/// The UUIDs of the GPUs that an inherited CUDA_VISIBLE_DEVICES names.
Result<Strings> uuids_in_mask(std::string_view mask, const std::vector<GpuNames>& machine,
                              const std::vector<int>& reachable);

}  // namespace gl::launch
