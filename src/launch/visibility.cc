#include "launch/visibility.h"

#include <unistd.h>

#include <algorithm>

#include "model/gpu_ids.h"
#include "os/files.h"

namespace gl::launch {
namespace {

/// Unlike an open, this does not wake the GPU. It meets the same cgroup and mode checks.
bool is_reachable(const protocol::DeviceFile& file) {
  return file.path.empty() || ::access(file.path.c_str(), R_OK) == 0 ||
         (file.locked && errno == EACCES);
}

std::optional<int> ordinal_of(int index, const std::vector<int>& reachable) {
  if (std::find(reachable.begin(), reachable.end(), index) == reachable.end()) return std::nullopt;
  return std::count_if(reachable.begin(), reachable.end(),
                       [&](int other) { return other < index; });
}

}  // namespace

std::vector<int> reachable_indices(const std::vector<protocol::DeviceFile>& files) {
  std::vector<int> indices;
  for (const protocol::DeviceFile& file : files) {
    if (is_reachable(file)) indices.push_back(file.index);
  }
  return indices;
}

Result<> check_any_reachable(const std::vector<protocol::DeviceFile>& files) {
  if (files.empty() || std::any_of(files.begin(), files.end(), is_reachable)) return {};
  const std::string cause = os::error_text();
  return fail(Code::kDevicesHidden,
              "no GPU device file can be opened from here ({}: {}); if this is a sandbox or "
              "container, let it use those files or run outside it",
              files.back().path, cause);
}

Result<std::string> cuda_mask(const std::vector<GpuNames>& gpus,
                              const std::vector<int>& reachable) {
  std::vector<int> ordinals;
  for (const GpuNames& gpu : gpus) {
    const auto ordinal = ordinal_of(gpu.index, reachable);
    if (!ordinal) {
      return fail(Code::kDevicesHidden,
                  "GPU {} was granted, but {} cannot be opened from here; in a sandbox, container "
                  "or another scheduler's job, add --within-visible",
                  gpu.index, gpu.path);
    }
    ordinals.push_back(*ordinal);
  }
  return comma_list(ordinals);
}

Result<Strings> uuids_in_mask(std::string_view mask, const std::vector<GpuNames>& machine,
                              const std::vector<int>& reachable) {
  std::vector<GpuNames> as_cuda_sees;
  for (GpuNames gpu : machine) {
    const auto ordinal = ordinal_of(gpu.index, reachable);
    if (!ordinal) continue;
    gpu.index = *ordinal;
    as_cuda_sees.push_back(std::move(gpu));
  }
  Strings uuids;
  for (const std::string& entry : split(mask, ", ")) {
    const auto found = find_gpu(entry, as_cuda_sees);
    if (!found) break;  // As in CUDA, the first bad entry ends the list.
    uuids.push_back(as_cuda_sees[*found].uuid);
  }
  if (uuids.empty()) {
    return fail(Code::kImpossible,
                "--within-visible leaves no GPU, as CUDA_VISIBLE_DEVICES is {}; unset it, or drop "
                "the flag",
                quoted_value(mask));
  }
  return uuids;
}

}  // namespace gl::launch
