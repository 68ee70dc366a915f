// A library with NVML's binary interface, for the machine that GPU_LEASE_SIMULATE describes.

#include <algorithm>
#include <thread>

#include "gpu/nvml_abi.h"
#include "machine.h"
#include "os/files.h"
#include "os/process.h"
#include "protocol/probe.h"

namespace gl::nvml {
namespace {

using sim::SimulatedGpu;

struct State {
  std::string source = os::environment_value(protocol::kSimulateVariable).value_or("");
  std::optional<std::string> text;
  sim::Machine machine;
  std::string error;
  unsigned changes = 0;
};

State& state() {
  static State instance;
  return instance;
}

Result<> load_if_changed() {
  State& now = state();
  const auto count = to_integer<int>(now.source);
  const auto text = count ? now.source : os::read_file(now.source);
  if (!text) {
    return fail(Code::kUsage, "{}; give a number of GPUs or a machine file", os::error_text());
  }
  if (text == now.text) return {};
  auto machine = count ? sim::numbered_machine(*count) : sim::parse_machine(*text);
  if (!machine) return pass_on(machine);
  now.machine = std::move(*machine);
  now.text = text;
  ++now.changes;
  return {};
}

/// Every reading begins by counting the cards, so the file is read there: a reading never mixes
/// two versions of it, and a hang lets no later call through.
Status follow_source() {
  for (;;) {
    if (const auto loaded = load_if_changed(); !loaded) {
      state().error =
          formatted("--simulate {}: {}", printable(state().source), loaded.error().message);
      return kDriverNotLoaded;
    }
    if (!state().machine.hang) return kSuccess;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

const SimulatedGpu& gpu_of(Device device) { return *static_cast<const SimulatedGpu*>(device); }

Status copy_text(const std::string& from, char* to, unsigned size) {
  to[from.copy(to, size - 1)] = '\0';
  return kSuccess;
}

Status list_processes(Device device, bool compute, unsigned* count, ProcessInfo* list) {
  if (gpu_of(device).lost) return kGpuIsLost;
  const unsigned room = std::exchange(*count, 0);
  for (const GpuProcess& process : gpu_of(device).processes) {
    if (process.compute != compute) continue;
    if (*count < room) {
      list[*count] = {static_cast<unsigned>(process.pid),
                      process.memory.value_or(kValueNotAvailable), ~0U, ~0U};
    }
    ++*count;
  }
  return *count > room ? kInsufficientSize : kSuccess;
}

}  // namespace

Status nvmlInit_v2() { return follow_source(); }

const char* nvmlErrorString(Status status) {
  return status == kGpuIsLost ? "GPU is lost" : "Simulated error";
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  const Status status = follow_source();
  *count = state().machine.gpus.size();
  return status;
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  if (index >= state().machine.gpus.size()) return kInvalidArgument;
  *device = &state().machine.gpus[index];
  return kSuccess;
}

Status nvmlDeviceGetUUID(Device device, char* text, unsigned size) {
  return copy_text(gpu_of(device).uuid, text, size);
}

Status nvmlDeviceGetName(Device device, char* text, unsigned size) {
  return copy_text(gpu_of(device).name, text, size);
}

Status nvmlDeviceGetMinorNumber(Device device, unsigned* minor) {
  *minor = gpu_of(device).minor;
  return kSuccess;
}

Status nvmlDeviceGetPciInfo_v3(Device device, PciInfo* pci) {
  // NVML spells the domain with eight digits.
  const std::string& address = gpu_of(device).pci;
  const std::string padded = std::string(16 - address.size(), '0') + address;
  return copy_text(padded, pci->bus_id.data(), pci->bus_id.size());
}

Status nvmlDeviceGetMemoryInfo(Device device, Memory* memory) {
  const SimulatedGpu& gpu = gpu_of(device);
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
  *utilization = {static_cast<unsigned>(gpu_of(device).utilization), 0};
  return gpu_of(device).lost ? kGpuIsLost : kSuccess;
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, ProcessInfo* list) {
  return list_processes(device, true, count, list);
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned* count, ProcessInfo* list) {
  return list_processes(device, false, count, list);
}

Status nvmlDeviceGetTopologyCommonAncestor(Device one, Device other, int* level) {
  const auto share = [&](auto SimulatedGpu::*part) {
    return gpu_of(one).*part && gpu_of(one).*part == gpu_of(other).*part;
  };
  *level = share(&SimulatedGpu::pcie_switch) ? kTopologySwitch
           : share(&SimulatedGpu::numa_node) ? kTopologyNumaNode
                                             : kTopologySystem;
  return kSuccess;
}

Status nvmlDeviceGetP2PStatus(Device one, Device other, int capability, int* status) {
  const auto lists = [](const SimulatedGpu& from, const SimulatedGpu& to) {
    return std::count(from.nvlink.begin(), from.nvlink.end(), &to - state().machine.gpus.data()) >
           0;
  };
  const bool linked = lists(gpu_of(one), gpu_of(other)) || lists(gpu_of(other), gpu_of(one));
  *status = capability == kP2pNvlink && linked ? kP2pOk : kP2pOk + 1;
  return kSuccess;
}

unsigned gpuLeaseSimChanges() { return state().changes; }
const char* gpuLeaseSimDeviceFile(Device device) { return gpu_of(device).node.c_str(); }

const char* gpuLeaseSimLastError() { return state().error.c_str(); }

}  // namespace gl::nvml
