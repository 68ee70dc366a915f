#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/gpu.h"

namespace gl::sim {

struct SimulatedGpu {
  std::string uuid;
  std::string pci;
  int minor = 0;
  Bytes memory = 0;
  std::string name = "Simulated GPU";
  std::string node;
  int utilization = 0;
  Bytes unlisted_memory = 0;
  std::vector<GpuProcess> processes;
  bool lost = false;
  std::vector<int> nvlink;
  std::optional<int> pcie_switch;
  std::optional<int> numa_node;
  std::vector<int> xids;  ///< All that it has had.
  std::optional<std::vector<SimulatedGpu>> slices;
  unsigned gpu_instance = 0;  ///< Of a slice.
};

struct Machine {
  bool hang = false;
  std::string driver;  ///< "absent" or "mismatch" fails a new start of NVML.
  std::string root;
  std::vector<SimulatedGpu> gpus;  ///< In PCI order.
};

/// The machine of `--simulate N`.
Result<Machine> numbered_machine(int count);

/// The machine of `--simulate FILE`, from that file's text.
Result<Machine> parse_machine(std::string_view text);

}  // namespace gl::sim
