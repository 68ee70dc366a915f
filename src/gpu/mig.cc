#include "gpu/mig.h"

#include "os/files.h"

namespace gl {
namespace {

/// From a file whose lines are two words: the number that stands beside this name.
std::optional<uint32_t> number_beside(const std::string& name, const std::string& text) {
  for (const std::string& line : split(text, "\n")) {
    const Strings words = split(line, " \t");
    if (words.size() == 2 && (words[0] == name || words[1] == name))
      return to_integer<uint32_t>(words[words[0] == name ? 1 : 0]);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<Slice>> list_slices(const nvml::Library& library, nvml::Device gpu) {
  unsigned mode = 0;
  unsigned pending = 0;
  if (library.mig_mode == nullptr || library.mig_mode(gpu, &mode, &pending) != nvml::kSuccess ||
      mode != nvml::kMigEnabled)
    return std::nullopt;
  std::vector<Slice> slices;
  unsigned most = 0;
  library.most_slices(gpu, &most);
  for (unsigned place = 0; place < most; ++place) {
    Slice slice;
    // An empty place may be followed by full ones.
    if (library.slice(gpu, place, &slice.device) == nvml::kSuccess &&
        library.gpu_instance(slice.device, &slice.gpu_instance) == nvml::kSuccess &&
        library.compute_instance(slice.device, &slice.compute_instance) == nvml::kSuccess)
      slices.push_back(slice);
  }
  return slices;
}

bool add_capabilities(const std::string& root, const Slice& slice, Gpu& gpu) {
  const auto major_number =
      number_beside("nvidia-caps", os::read_file(root + "/proc/devices").value_or(""));
  const std::string minors =
      os::read_file(root + "/proc/driver/nvidia-caps/mig-minors").value_or("");
  const std::string instance = formatted("gpu{}/gi{}", gpu.names.minor, slice.gpu_instance);
  for (const std::string& name :
       {instance + "/access", formatted("{}/ci{}/access", instance, slice.compute_instance)}) {
    const auto minor_number = number_beside(name, minors);
    if (!major_number || !minor_number) return false;
    gpu.devices.push_back({*major_number, *minor_number});
    gpu.lockable.push_back(formatted("{}/dev/nvidia-caps/nvidia-cap{}", root, *minor_number));
  }
  // The file lists every slice that could ever be made, beside a few capabilities that are none.
  DeviceRange slices{gpu.devices.back().major, UINT32_MAX, 0};
  for (const std::string& line : split(minors, "\n")) {
    const auto number = to_integer<uint32_t>(line.substr(line.find_last_of(" \t") + 1));
    if (!line.starts_with("gpu") || !number) continue;
    slices.first = std::min(slices.first, *number);
    slices.last = std::max(slices.last, *number);
  }
  gpu.family.push_back(slices);
  return true;
}

}  // namespace gl
