// Compiles only if src/gpu/nvml_abi.h agrees with NVIDIA's header. See scripts/check-nvml-abi.

#include <nvml.h>

#include <cstddef>
#include <type_traits>

// Our functions have NVIDIA's names, so they lose their C linkage here to stand beside them.
#define GPU_LEASE_NVML_LINKAGE "C++"
#include "gpu/nvml_abi.h"

namespace {

namespace ours = gl::nvml;

template <typename T>
constexpr size_t kPointeeSize = 0;
template <typename T>
constexpr size_t kPointeeSize<T*> = sizeof(T);
template <>
constexpr size_t kPointeeSize<ours::Device> = 1;
template <>
constexpr size_t kPointeeSize<nvmlDevice_t> = 1;
template <>
constexpr size_t kPointeeSize<nvmlEventSet_t> = 1;

template <typename R1, typename... A1, typename R2, typename... A2>
constexpr bool same_shape(R1 (* /*ours*/)(A1...), R2 (* /*theirs*/)(A2...)) {
  return sizeof(R1) == sizeof(R2) &&
         ((sizeof(A1) == sizeof(A2) && kPointeeSize<A1> == kPointeeSize<A2>)&&...);
}

#define SAME_FUNCTION(name) static_assert(same_shape(&ours::name, &::name))
#define SAME_FIELD(our_type, our_field, their_type, their_field)                            \
  static_assert(offsetof(ours::our_type, our_field) == offsetof(their_type, their_field) && \
                sizeof(ours::our_type::our_field) == sizeof(their_type::their_field))

SAME_FUNCTION(nvmlInit_v2);
SAME_FUNCTION(nvmlErrorString);
SAME_FUNCTION(nvmlDeviceGetCount_v2);
SAME_FUNCTION(nvmlDeviceGetHandleByIndex_v2);
SAME_FUNCTION(nvmlDeviceGetUUID);
SAME_FUNCTION(nvmlDeviceGetName);
SAME_FUNCTION(nvmlDeviceGetMinorNumber);
SAME_FUNCTION(nvmlDeviceGetPciInfo_v3);
SAME_FUNCTION(nvmlDeviceGetMemoryInfo);
SAME_FUNCTION(nvmlDeviceGetMemoryInfo_v2);
SAME_FUNCTION(nvmlDeviceGetUtilizationRates);
SAME_FUNCTION(nvmlDeviceGetComputeRunningProcesses_v3);
SAME_FUNCTION(nvmlDeviceGetGraphicsRunningProcesses_v3);
SAME_FUNCTION(nvmlDeviceGetTopologyCommonAncestor);
SAME_FUNCTION(nvmlDeviceGetP2PStatus);
SAME_FUNCTION(nvmlDeviceGetMigMode);
SAME_FUNCTION(nvmlDeviceGetMaxMigDeviceCount);
SAME_FUNCTION(nvmlDeviceGetMigDeviceHandleByIndex);
SAME_FUNCTION(nvmlDeviceGetGpuInstanceId);
SAME_FUNCTION(nvmlDeviceGetComputeInstanceId);
SAME_FUNCTION(nvmlDeviceGetGpuFabricInfo);
SAME_FUNCTION(nvmlDeviceGetCpuAffinity);
SAME_FUNCTION(nvmlDeviceGetNumaNodeId);
SAME_FUNCTION(nvmlDeviceGetFieldValues);
SAME_FUNCTION(nvmlEventSetCreate);
SAME_FUNCTION(nvmlDeviceRegisterEvents);
SAME_FUNCTION(nvmlEventSetWait_v2);

SAME_FIELD(PciInfo, bus_id, nvmlPciInfo_t, busId);
SAME_FIELD(Memory, total, nvmlMemory_t, total);
SAME_FIELD(Memory, used, nvmlMemory_t, used);
SAME_FIELD(MemoryV2, version, nvmlMemory_v2_t, version);
SAME_FIELD(MemoryV2, total, nvmlMemory_v2_t, total);
SAME_FIELD(MemoryV2, used, nvmlMemory_v2_t, used);
SAME_FIELD(Utilization, gpu, nvmlUtilization_t, gpu);
SAME_FIELD(ProcessInfo, pid, nvmlProcessInfo_t, pid);
SAME_FIELD(ProcessInfo, memory, nvmlProcessInfo_t, usedGpuMemory);
SAME_FIELD(Event, device, nvmlEventData_t, device);
SAME_FIELD(Event, xid, nvmlEventData_t, eventData);
SAME_FIELD(Event, gpu_instance, nvmlEventData_t, gpuInstanceId);

SAME_FIELD(FabricInfo, status, nvmlGpuFabricInfo_t, status);
SAME_FIELD(FabricInfo, state, nvmlGpuFabricInfo_t, state);
SAME_FIELD(FabricInfoV2, status, nvmlGpuFabricInfo_v2_t, status);
SAME_FIELD(FabricInfoV2, state, nvmlGpuFabricInfo_v2_t, state);
SAME_FIELD(FieldValue, field, nvmlFieldValue_t, fieldId);
SAME_FIELD(FieldValue, status, nvmlFieldValue_t, nvmlReturn);
SAME_FIELD(FieldValue, value, nvmlFieldValue_t, value.uiVal);

static_assert(ours::kFabricInfoV2Version == nvmlGpuFabricInfo_v2);
static_assert(ours::kFabricNotStarted == NVML_GPU_FABRIC_STATE_NOT_STARTED);
static_assert(ours::kFabricInProgress == NVML_GPU_FABRIC_STATE_IN_PROGRESS);
static_assert(ours::kFabricCompleted == NVML_GPU_FABRIC_STATE_COMPLETED);
static_assert(ours::kRecoveryActionField == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
static_assert(ours::kUnknownError == NVML_ERROR_UNKNOWN);
static_assert(ours::kMemoryV2Version == nvmlMemory_v2);
static_assert(ours::kTextSize == NVML_DEVICE_UUID_V2_BUFFER_SIZE);
static_assert(ours::kValueNotAvailable == static_cast<uint64_t>(NVML_VALUE_NOT_AVAILABLE));
static_assert(ours::kSuccess == NVML_SUCCESS);
static_assert(ours::kNotFound == NVML_ERROR_NOT_FOUND);
static_assert(ours::kTimeout == NVML_ERROR_TIMEOUT);
static_assert(ours::kVersionMismatch == NVML_ERROR_LIB_RM_VERSION_MISMATCH);
static_assert(ours::kMigEnabled == NVML_DEVICE_MIG_ENABLE);
static_assert(ours::kXidEvents == nvmlEventTypeXidCriticalError);
static_assert(ours::kP2pNvlink == NVML_P2P_CAPS_INDEX_NVLINK);
static_assert(ours::kP2pOk == NVML_P2P_STATUS_OK);
static_assert(ours::kTopologySwitch == NVML_TOPOLOGY_SINGLE);
static_assert(ours::kTopologyNumaNode == NVML_TOPOLOGY_NODE);
static_assert(ours::kTopologySystem == NVML_TOPOLOGY_SYSTEM);
static_assert(ours::kInvalidArgument == NVML_ERROR_INVALID_ARGUMENT);
static_assert(ours::kNotSupported == NVML_ERROR_NOT_SUPPORTED);
static_assert(ours::kNoPermission == NVML_ERROR_NO_PERMISSION);
static_assert(ours::kInsufficientSize == NVML_ERROR_INSUFFICIENT_SIZE);
static_assert(ours::kDriverNotLoaded == NVML_ERROR_DRIVER_NOT_LOADED);
static_assert(ours::kGpuIsLost == NVML_ERROR_GPU_IS_LOST);
static_assert(ours::kResetRequired == NVML_ERROR_RESET_REQUIRED);
static_assert(ours::kArgumentVersionMismatch == NVML_ERROR_ARGUMENT_VERSION_MISMATCH);

}  // namespace
