#pragma once

// The part of NVML's binary interface that we use, so that building needs no CUDA. The probe calls
// these through dlsym and the simulator defines them. scripts/check-nvml-abi compares them with
// NVIDIA's header.

#include <array>
#include <cstdint>

#ifndef GPU_LEASE_NVML_LINKAGE
#define GPU_LEASE_NVML_LINKAGE "C"
#endif

namespace gl::nvml {

using Status = int;
constexpr Status kSuccess = 0;
constexpr Status kInvalidArgument = 2;
constexpr Status kNotSupported = 3;
constexpr Status kNoPermission = 4;
constexpr Status kNotFound = 6;
constexpr Status kInsufficientSize = 7;
constexpr Status kDriverNotLoaded = 9;
constexpr Status kTimeout = 10;
constexpr Status kGpuIsLost = 15;
constexpr Status kResetRequired = 16;
constexpr Status kVersionMismatch = 18;
constexpr Status kArgumentVersionMismatch = 25;
constexpr Status kUnknownError = 999;

using Device = void*;
using EventSet = void*;
constexpr unsigned kTextSize = 96;
constexpr int kP2pNvlink = 2;
constexpr int kP2pOk = 0;
constexpr unsigned kMigEnabled = 1;
constexpr uint64_t kXidEvents = 8;
constexpr int kTopologySwitch = 10;
constexpr int kTopologyNumaNode = 40;
constexpr int kTopologySystem = 50;
constexpr uint64_t kValueNotAvailable = ~uint64_t{0};

struct PciInfo {
  std::array<char, 16> short_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

/// `used` includes what the driver reserves for itself.
struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

struct MemoryV2 {
  unsigned version;
  uint64_t total;
  uint64_t reserved;
  uint64_t free;
  uint64_t used;
};
constexpr unsigned kMemoryV2Version = sizeof(MemoryV2) | (2U << 24U);

struct Utilization {
  unsigned gpu;
  unsigned memory;
};

struct ProcessInfo {
  unsigned pid;
  uint64_t memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct Event {
  Device device;
  uint64_t type;
  uint64_t xid;
  unsigned gpu_instance;
  unsigned compute_instance;
};

constexpr unsigned char kFabricNotStarted = 1;
constexpr unsigned char kFabricInProgress = 2;
constexpr unsigned char kFabricCompleted = 3;

struct FabricInfo {
  std::array<unsigned char, 16> cluster;
  Status status;
  unsigned clique;
  unsigned char state;
};

struct FabricInfoV2 {
  unsigned version;
  std::array<unsigned char, 16> cluster;
  Status status;
  unsigned clique;
  unsigned char state;
  unsigned health;
};
constexpr unsigned kFabricInfoV2Version = sizeof(FabricInfoV2) | (2U << 24U);

/// Its value is 0 unless the GPU needs a reset, a reboot or a drain.
constexpr unsigned kRecoveryActionField = 230;

struct FieldValue {
  unsigned field;
  unsigned scope;
  int64_t timestamp;
  int64_t latency;
  int type;
  Status status;
  unsigned value;  ///< The first half of a union, which is all that the fields we read fill.
  unsigned rest_of_value;
};

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
#pragma GCC visibility push(default)
extern GPU_LEASE_NVML_LINKAGE {
  Status nvmlInit_v2();
  const char* nvmlErrorString(Status status);
  Status nvmlDeviceGetCount_v2(unsigned* count);
  Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device);
  Status nvmlDeviceGetUUID(Device device, char* text, unsigned size);
  Status nvmlDeviceGetName(Device device, char* text, unsigned size);
  Status nvmlDeviceGetMinorNumber(Device device, unsigned* minor);
  Status nvmlDeviceGetPciInfo_v3(Device device, PciInfo * pci);
  Status nvmlDeviceGetMemoryInfo(Device device, Memory * memory);
  Status nvmlDeviceGetMemoryInfo_v2(Device device, MemoryV2 * memory);
  Status nvmlDeviceGetUtilizationRates(Device device, Utilization * utilization);
  Status nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, ProcessInfo* list);
  Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned* count,
                                                  ProcessInfo* list);

  Status nvmlDeviceGetTopologyCommonAncestor(Device one, Device other, int* level);
  Status nvmlDeviceGetP2PStatus(Device one, Device other, int capability, int* status);
  Status nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending);
  Status nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned* count);
  Status nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* slice);
  Status nvmlDeviceGetGpuInstanceId(Device slice, unsigned* id);
  Status nvmlDeviceGetComputeInstanceId(Device slice, unsigned* id);
  Status nvmlDeviceGetGpuFabricInfo(Device device, FabricInfo * info);
  Status nvmlDeviceGetGpuFabricInfoV(Device device, FabricInfoV2 * info);
  Status nvmlDeviceGetCpuAffinity(Device device, unsigned words, unsigned long* mask);
  Status nvmlDeviceGetNumaNodeId(Device device, unsigned* node);
  Status nvmlDeviceGetFieldValues(Device device, int count, FieldValue* values);
  Status nvmlEventSetCreate(EventSet * set);
  Status nvmlDeviceRegisterEvents(Device device, uint64_t types, EventSet set);
  Status nvmlEventSetWait_v2(EventSet set, Event * event, unsigned timeout_ms);

  // The simulator's alone: how often its hardware has changed, the folder that stands for /, a
  // GPU's device file, and why its last call failed.
  const char* gpuLeaseSimRoot();
  unsigned gpuLeaseSimChanges();
  const char* gpuLeaseSimDeviceFile(Device device);
  const char* gpuLeaseSimLastError();
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace gl::nvml
