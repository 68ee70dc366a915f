// A library with NVML's binary interface, for the machine that GPU_LEASE_SIMULATE describes.

#include <algorithm>
#include <map>
#include <span>

#include "gpu/nvml_abi.h"
#include "model/host.h"
#include "source.h"

namespace gl::nvml {
namespace {

using sim::SimulatedGpu;

using sim::state;

/// For each GPU whose events were asked for, how many of its Xids have been told or came before.
std::map<std::string, size_t> xids_told;

const SimulatedGpu& gpu_of(Device device) { return *static_cast<const SimulatedGpu*>(device); }

/// The GPU, once the call has taken its time.
const SimulatedGpu& ask(Device device, std::string_view call) {
  sim::spend_call(call, gpu_of(device));
  return gpu_of(device);
}

Status copy_text(const std::string& from, char* to, unsigned size) {
  to[from.copy(to, size - 1)] = '\0';
  return kSuccess;
}

Status list_processes(Device device, bool compute, unsigned* count, ProcessInfo* list) {
  if (ask(device, "processes").lost) return kGpuIsLost;
  if (const Status error = gpu_of(device).errors.processes) return error;
  const unsigned room = std::exchange(*count, 0);
  for (const GpuProcess& process : gpu_of(device).processes) {
    if (!(compute ? process.compute : process.graphics)) continue;
    if (*count < room) {
      list[*count] = {static_cast<unsigned>(process.pid),
                      process.memory.value_or(kValueNotAvailable), ~0U, ~0U};
    }
    ++*count;
  }
  return *count > room ? kInsufficientSize : kSuccess;
}

}  // namespace

Status nvmlInit_v2() {
  if (!sim::follow_source() || state().machine.driver == "absent") return kDriverNotLoaded;
  return state().machine.driver == "mismatch" ? kVersionMismatch : kSuccess;
}

const char* nvmlErrorString(Status status) {
  if (status == kDriverNotLoaded) return "Driver Not Loaded";
  if (status == kUnknownError) return "Unknown Error";
  return status == kGpuIsLost ? "GPU is lost" : "Simulated error";
}

// Every reading begins here, so this is where the file is read: a reading never mixes two
// versions of it, and a hang lets no later call through.
Status nvmlDeviceGetCount_v2(unsigned* count) {
  const Status status = sim::follow_source() ? kSuccess : kDriverNotLoaded;
  *count = state().machine.gpus.size();
  return status;
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  if (index >= state().machine.gpus.size()) return kInvalidArgument;
  *device = &state().machine.gpus[index];
  return ask(*device, "handle").errors.handle;
}

Status nvmlDeviceGetUUID(Device device, char* text, unsigned size) {
  return copy_text(ask(device, "uuid").uuid, text, size);
}

Status nvmlDeviceGetName(Device device, char* text, unsigned size) {
  return copy_text(ask(device, "name").name, text, size);
}

Status nvmlDeviceGetMinorNumber(Device device, unsigned* minor) {
  if (const Status error = ask(device, "minor").errors.minor) return error;
  *minor = gpu_of(device).minor;
  return kSuccess;
}

Status nvmlDeviceGetPciInfo_v3(Device device, PciInfo* pci) {
  if (const Status error = ask(device, "pci").errors.pci) return error;
  // NVML spells the domain with eight digits.
  const std::string& address = gpu_of(device).pci;
  const std::string padded = std::string(16 - address.size(), '0') + address;
  return copy_text(padded, pci->bus_id.data(), pci->bus_id.size());
}

Status nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  const SimulatedGpu& gpu = ask(device, "memory");
  if (gpu.errors.memory != kSuccess) return gpu.errors.memory;
  if (gpu.memory == 0) return kNotSupported;
  Bytes used = gpu.unlisted_memory;
  for (const GpuProcess& process : gpu.processes) used += process.memory.value_or(0);
  used = std::min(used, gpu.memory);
  *memory = {gpu.memory, gpu.memory - used, used};
  return kSuccess;
}

Status nvmlDeviceGetMemoryInfo_v2(Device device, MemoryV2* memory) {
  if (memory->version != kMemoryV2Version) return kArgumentVersionMismatch;
  Memory first{};
  const Status status = nvmlDeviceGetMemoryInfo(device, &first);
  *memory = {kMemoryV2Version, first.total, 0, first.free, first.used};
  return status;
}

Status nvmlDeviceGetUtilizationRates(Device device, Utilization* utilization) {
  *utilization = {static_cast<unsigned>(ask(device, "utilization").utilization), 0};
  return gpu_of(device).lost ? kGpuIsLost : kSuccess;
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, ProcessInfo* list) {
  return list_processes(device, true, count, list);
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned* count, ProcessInfo* list) {
  return list_processes(device, false, count, list);
}

Status nvmlDeviceGetTopologyCommonAncestor(Device one, Device other, int* level) {
  ask(one, "topology");
  const auto share = [&](auto SimulatedGpu::*part) {
    return gpu_of(one).*part && gpu_of(one).*part == gpu_of(other).*part;
  };
  *level = share(&SimulatedGpu::pcie_switch) ? kTopologySwitch
           : share(&SimulatedGpu::numa_node) ? kTopologyNumaNode
                                             : kTopologySystem;
  return kSuccess;
}

Status nvmlDeviceGetP2PStatus(Device one, Device other, int capability, int* status) {
  ask(one, "topology");
  const auto lists = [](const SimulatedGpu& from, const SimulatedGpu& to) {
    return std::count(from.nvlink.begin(), from.nvlink.end(), &to - state().machine.gpus.data()) >
           0;
  };
  const bool linked = lists(gpu_of(one), gpu_of(other)) || lists(gpu_of(other), gpu_of(one));
  *status = capability == kP2pNvlink && linked ? kP2pOk : kP2pOk + 1;
  return kSuccess;
}

Status nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
  *current = *pending = kMigEnabled;
  return ask(device, "mig").slices ? kSuccess : kNotSupported;
}

Status nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned* count) {
  ask(device, "mig");
  *count = 7;
  return kSuccess;
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* slice) {
  ask(device, "mig");
  auto& slices = static_cast<SimulatedGpu*>(device)->slices;
  if (!slices || index >= slices->size()) return kNotFound;
  *slice = &(*slices)[index];
  return kSuccess;
}

Status nvmlDeviceGetGpuInstanceId(Device slice, unsigned* id) {
  *id = ask(slice, "mig").gpu_instance;
  return kSuccess;
}

Status nvmlDeviceGetComputeInstanceId(Device slice, unsigned* id) {
  ask(slice, "mig");
  *id = 0;
  return kSuccess;
}

Status nvmlDeviceGetGpuFabricInfoV(Device device, FabricInfoV2* info) {
  ask(device, "fabric");
  if (info->version != kFabricInfoV2Version) return kArgumentVersionMismatch;
  const std::string& fabric = state().machine.fabric;
  info->state = fabric == "starting" ? kFabricInProgress : kFabricCompleted;
  return fabric.empty() ? kNotSupported : kSuccess;
}

Status nvmlDeviceGetCpuAffinity(Device device, unsigned words, unsigned long* mask) {
  constexpr unsigned kBits = std::numeric_limits<unsigned long>::digits;
  const gl::Cores cores = gl::parse_cores(ask(device, "affinity").cpus);
  std::fill_n(mask, words, 0);
  for (const unsigned core : cores) {
    if (core / kBits < words) mask[core / kBits] |= 1UL << core % kBits;
  }
  return cores.empty() ? kNotSupported : kSuccess;
}

Status nvmlDeviceGetNumaNodeId(Device device, unsigned* node) {
  *node = 1;
  return ask(device, "numa").memory_is_numa_node ? kSuccess : kNotSupported;
}

Status nvmlDeviceGetFieldValues(Device device, int count, FieldValue* values) {
  const std::optional<bool> verdict = ask(device, "fields").needs_reset;
  for (FieldValue& value : std::span(values, count)) {
    value.status = value.field == kRecoveryActionField && verdict ? kSuccess : kNotSupported;
    value.value = verdict.value_or(false) ? 1 : 0;
  }
  return kSuccess;
}

Status nvmlEventSetCreate(EventSet* set) {
  *set = &xids_told;
  return kSuccess;
}

Status nvmlDeviceRegisterEvents(Device device, uint64_t types, EventSet /*set*/) {
  if ((types & kXidEvents) != 0)
    xids_told.try_emplace(gpu_of(device).uuid, gpu_of(device).xids.size());
  return kSuccess;
}

Status nvmlEventSetWait_v2(EventSet /*set*/, Event* event, unsigned /*timeout_ms*/) {
  for (SimulatedGpu& gpu : state().machine.gpus) {
    const auto told = xids_told.find(gpu.uuid);
    if (told == xids_told.end()) continue;
    told->second = std::min(told->second, gpu.xids.size());
    if (told->second == gpu.xids.size()) continue;
    *event = {&gpu, kXidEvents, static_cast<uint64_t>(gpu.xids[told->second++]), ~0U, ~0U};
    return kSuccess;
  }
  return kTimeout;
}

const char* gpuLeaseSimRoot() { return state().machine.root.c_str(); }
unsigned gpuLeaseSimChanges() { return state().changes; }
const char* gpuLeaseSimDeviceFile(Device device) { return gpu_of(device).node.c_str(); }

const char* gpuLeaseSimLastError() { return state().error.c_str(); }

}  // namespace gl::nvml
