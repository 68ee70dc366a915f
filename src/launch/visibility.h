#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "protocol/messages.h"

namespace gl::launch {

// CUDA numbers the cards that a process can open, from 0 and in PCI order. A fence, ours or
// another scheduler's, therefore changes what each number in CUDA_VISIBLE_DEVICES means.

/// The host indices of the cards that the caller can open. A card with no file counts.
std::vector<int> reachable_indices(const std::vector<protocol::DeviceFile>& files);

/// Fails if the caller can open none of the machine's cards, as in many sandboxes.
Result<> check_any_reachable(const std::vector<protocol::DeviceFile>& files);

/// CUDA_VISIBLE_DEVICES for a command that gets `gpus` and can open the cards in `reachable`.
Result<std::string> cuda_mask(const std::vector<GpuNames>& gpus, const std::vector<int>& reachable);

/// The UUIDs of the cards that an inherited CUDA_VISIBLE_DEVICES names.
Result<Strings> uuids_in_mask(std::string_view mask, const std::vector<GpuNames>& machine,
                              const std::vector<int>& reachable);

}  // namespace gl::launch
