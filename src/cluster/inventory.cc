#include "cluster/inventory.h"

#include <algorithm>

#include "model/gpu_ids.h"
#include "os/capture.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "protocol/probe.h"

namespace gl::cluster {

void restore_host_indices(const std::string& folder, std::vector<SeenGpu>& gpus) {
  Strings addresses = os::list_folder(folder);
  std::erase_if(addresses,
                [](const std::string& name) { return normal_pci_address(name) != name; });
  std::sort(addresses.begin(), addresses.end());
  for (SeenGpu& seen_gpu : gpus) {
    const auto found = std::find(addresses.begin(), addresses.end(), seen_gpu.names.pci);
    seen_gpu.names.index =
        found == addresses.end() ? kUnknownNumber : static_cast<int>(found - addresses.begin());
  }
}

Inventory take_inventory() {
  Inventory inventory{.simulated = os::environment_value(protocol::kSimulateVariable).has_value()};
  const auto probe = os::find_companion("gpu-lease-probe");
  const auto answer =
      probe ? os::capture({*probe}, os::own_environment(), {&protocol::kWholeReading, 1})
            : pass_on(probe);
  const auto reading = answer ? protocol::decode_reply<Reading>(answer->output) : pass_on(answer);
  if (!reading) {
    inventory.last_error = reading.error().message;
    for (const std::string& name : inventory.simulated ? Strings() : os::list_folder("/dev")) {
      if (name.starts_with("nvidia") && to_integer<int>(name.substr(6)) &&
          ::access(("/dev/" + name).c_str(), R_OK) == 0)
        inventory.has_open_files = true;
    }
    return inventory;
  }
  for (const Gpu& gpu : reading->gpus) {
    inventory.amd = gpu.amd;
    SeenGpu& seen_gpu =
        inventory.gpus.emplace_back(SeenGpu{gpu.names, gpu.model, !gpu.mig.empty()});
    if (!gpu.devices.empty() || gpu.has_file)
      seen_gpu.opens = ::access(gpu.names.path.c_str(), R_OK) == 0;
  }
  if (!inventory.simulated && !inventory.amd)
    restore_host_indices("/sys/bus/pci/drivers/nvidia", inventory.gpus);
  return inventory;
}

}  // namespace gl::cluster
