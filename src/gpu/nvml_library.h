#pragma once

#include <string>

#include "base/error.h"
#include "gpu/nvml_abi.h"

namespace gl::nvml {

constexpr const char* kDriverLibrary = "libnvidia-ml.so.1";

/// NVML's functions, from the driver's library or the simulator's. It is never unloaded, as
/// repeated starts and shutdowns have upset drivers.
struct Library {
  /// Loads the library and starts NVML.
  static Result<Library> load(const std::string& name);

  [[nodiscard]] std::string describe(Status status) const;
  /// Whether its file is no longer the one that was loaded, as after an upgrade of the driver.
  [[nodiscard]] bool is_replaced() const;

  decltype(&nvmlInit_v2) init = nullptr;
  decltype(&nvmlErrorString) error_string = nullptr;
  decltype(&nvmlDeviceGetCount_v2) count = nullptr;
  decltype(&nvmlDeviceGetHandleByIndex_v2) handle = nullptr;
  decltype(&nvmlDeviceGetUUID) uuid = nullptr;
  decltype(&nvmlDeviceGetName) name = nullptr;
  decltype(&nvmlDeviceGetMinorNumber) minor_number = nullptr;
  decltype(&nvmlDeviceGetPciInfo_v3) pci = nullptr;
  decltype(&nvmlDeviceGetMemoryInfo) memory = nullptr;
  decltype(&nvmlDeviceGetUtilizationRates) utilization = nullptr;
  decltype(&nvmlDeviceGetComputeRunningProcesses_v3) compute_processes = nullptr;
  decltype(&nvmlDeviceGetGraphicsRunningProcesses_v3) graphics_processes = nullptr;

  // These may be null.
  decltype(&nvmlDeviceGetMemoryInfo_v2) memory_v2 = nullptr;
  decltype(&nvmlDeviceGetTopologyCommonAncestor) common_ancestor = nullptr;
  decltype(&nvmlDeviceGetP2PStatus) p2p_status = nullptr;
  decltype(&nvmlDeviceGetMigMode) mig_mode = nullptr;
  decltype(&nvmlDeviceGetMaxMigDeviceCount) most_slices = nullptr;
  decltype(&nvmlDeviceGetMigDeviceHandleByIndex) slice = nullptr;
  decltype(&nvmlDeviceGetGpuInstanceId) gpu_instance = nullptr;
  decltype(&nvmlDeviceGetComputeInstanceId) compute_instance = nullptr;
  decltype(&nvmlDeviceGetGpuFabricInfo) fabric = nullptr;
  decltype(&nvmlDeviceGetGpuFabricInfoV) fabric_v2 = nullptr;
  decltype(&nvmlDeviceGetCpuAffinity) cpu_affinity = nullptr;
  decltype(&nvmlDeviceGetNumaNodeId) numa_node = nullptr;
  decltype(&nvmlDeviceGetFieldValues) field_values = nullptr;
  decltype(&nvmlEventSetCreate) create_events = nullptr;
  decltype(&nvmlDeviceRegisterEvents) register_events = nullptr;
  decltype(&nvmlEventSetWait_v2) next_event = nullptr;
  decltype(&gpuLeaseSimRoot) simulated_root = nullptr;
  decltype(&gpuLeaseSimChanges) simulated_changes = nullptr;
  decltype(&gpuLeaseSimDeviceFile) simulated_file = nullptr;
  decltype(&gpuLeaseSimLastError) simulated_error = nullptr;

  size_t process_record_size = sizeof(ProcessInfo);
  std::string path;
  std::string file_identity;
};

}  // namespace gl::nvml
