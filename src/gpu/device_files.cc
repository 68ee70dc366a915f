#include "gpu/device_files.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "os/files.h"

namespace gl {
namespace {

constexpr uint32_t kNvidiaMajor = 195;
/// The minors above this are files that all GPUs share, such as nvidiactl.
constexpr uint32_t kLastGpuMinor = 247;

/// The GPU's /dev/dri nodes, through which Vulkan and EGL reach it.
void add_drm_devices(Gpu& gpu) {
  const std::string folder = formatted("/sys/bus/pci/devices/{}/drm", gpu.names.pci);
  for (const std::string& node : os::list_folder(folder)) {
    const auto text = os::read_file(formatted("{}/{}/dev", folder, node));
    const Strings numbers = split(text.value_or(""), ":\n");
    if (numbers.size() != 2) continue;
    const auto major_number = to_integer<uint32_t>(numbers[0]);
    const auto minor_number = to_integer<uint32_t>(numbers[1]);
    if (major_number && minor_number) gpu.devices.push_back({*major_number, *minor_number});
  }
}

bool has_driver(uint32_t major_number) {
  const std::string all = os::read_file("/proc/devices").value_or("");
  return all.find(formatted("\n{:3} ", major_number)) < all.find("Block devices");
}

void add_simulated_file(const std::string& node, Gpu& gpu) {
  gpu.names.path = node;
  struct stat status {};
  gpu.has_file = ::stat(node.c_str(), &status) == 0;
  if (!gpu.has_file || !S_ISCHR(status.st_mode)) return;
  const DeviceNumber number{major(status.st_rdev), minor(status.st_rdev)};
  gpu.devices.push_back(number);
  gpu.lockable = {node};
  // With /dev/zero standing in for a GPU, jobs must not lose /dev/null.
  if (number.major == kNvidiaMajor || !has_driver(number.major))
    gpu.family.push_back({number.major, 0, kLastGpuMinor});
}

}  // namespace

void find_device_files(const nvml::Library& library, nvml::Device device, Gpu& gpu) {
  // WSL reaches every GPU through one file, /dev/dxg.
  if (gpu.names.minor == kUnknownNumber) return;
  gpu.names.path = formatted("/dev/nvidia{}", gpu.names.minor);
  if (library.simulated_file != nullptr) {
    if (const std::string node = library.simulated_file(device); !node.empty())
      add_simulated_file(node, gpu);
    return;
  }
  gpu.devices.push_back({kNvidiaMajor, static_cast<uint32_t>(gpu.names.minor)});
  gpu.family.push_back({kNvidiaMajor, 0, kLastGpuMinor});
  gpu.has_file = os::exists(gpu.names.path);
  gpu.lockable = {gpu.names.path};
  add_drm_devices(gpu);
}

}  // namespace gl
