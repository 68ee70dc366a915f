#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/gpu.h"

namespace gl::sim {

/// The NVML code that each call returns; 0 is success.
struct Errors {
  int handle = 0;
  int minor = 0;
  int pci = 0;
  int memory = 0;
  int processes = 0;
};

/// How long each call takes, in milliseconds.
struct Latency {
  double processes = 0;
  double other = 0;
};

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
  std::string cpus;
  Errors errors;
  bool memory_is_numa_node = false;
  std::optional<bool> needs_reset;
  std::vector<int> xids;  ///< All that it has had.
  std::optional<std::vector<SimulatedGpu>> slices;
  unsigned gpu_instance = 0;  ///< Of a slice.
};

struct Machine {
  bool hang = false;
  std::string driver;  ///< "absent" or "mismatch" fails a new start of NVML.
  std::string root;
  std::string fabric;    ///< "starting" while Fabric Manager is not ready.
  std::string call_log;  ///< A file that gets a line for each call about one GPU.
  Latency latency;
  std::vector<SimulatedGpu> gpus;  ///< In PCI order.
};

/// All that cannot change on a real machine while its driver is loaded, as text to compare.
std::string hardware_of(const Machine& machine);

/// The machine of `--simulate N`.
Result<Machine> numbered_machine(int count);

/// The machine of `--simulate FILE`, from that file's text.
Result<Machine> parse_machine(std::string_view text);

}  // namespace gl::sim
