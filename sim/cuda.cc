// The CUDA driver's view of the simulated machine, by the rules that NVIDIA documents: the GPUs
// whose files can be opened, in PCI order, and of those the ones in CUDA_VISIBLE_DEVICES.

#include <fcntl.h>

#include "gpu/cuda_abi.h"
#include "model/gpu_ids.h"
#include "os/files.h"
#include "source.h"

namespace gl::cuda {
namespace {

constexpr int kNotInitialized = 3;
constexpr int kSystemNotReady = 802;

Strings visible;

/// No driver stands behind a simulated file, so ENXIO is success.
bool can_open(const std::string& node) {
  return node.empty() || os::open_file(node, O_RDWR) || errno == ENXIO;
}

}  // namespace

int cuInit(unsigned /*flags*/) {
  sim::follow_source();
  if (sim::state().machine.fabric == "starting") return kSystemNotReady;
  std::vector<GpuNames> open;
  for (const sim::SimulatedGpu& gpu : sim::state().machine.gpus) {
    if (gpu.lost || gpu.errors.handle != 0 || !can_open(gpu.node)) continue;
    for (const sim::SimulatedGpu& unit : gpu.slices.value_or(std::vector{gpu}))
      open.push_back({static_cast<int>(open.size()), unit.uuid});
  }
  const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");
  visible.clear();
  for (const std::string& entry :
       split(mask != nullptr ? mask : join(open, ",", [](const GpuNames& one) { return one.uuid; }),
             ",")) {
    const auto found = find_gpu(entry, open);
    if (!found) break;
    visible.push_back(open[*found].uuid);
  }
  return visible.empty() ? kNoDevice : kSuccess;
}

int cuDeviceGetCount(int* count) {
  *count = static_cast<int>(visible.size());
  return visible.empty() ? kNotInitialized : kSuccess;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return kSuccess;
}

int cuDeviceGetUuid_v2(Uuid* uuid, int device) {
  std::string digits = join(split(visible.at(device).substr(4), "-"), "");
  digits.resize(2 * uuid->size(), '0');
  for (size_t i = 0; i < uuid->size(); ++i)
    uuid->at(i) = to_integer<unsigned char>(digits.substr(2 * i, 2), 16).value_or(0);
  return kSuccess;
}

}  // namespace gl::cuda
