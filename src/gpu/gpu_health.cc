#include "gpu/gpu_health.h"

namespace gl {

std::string fabric_fault(const nvml::Library& library, nvml::Device device) {
  nvml::FabricInfo info{};
  nvml::FabricInfoV2 newer{.version = nvml::kFabricInfoV2Version};
  if (library.fabric_v2 != nullptr) {
    if (library.fabric_v2(device, &newer) != nvml::kSuccess) return "";
    info = {.status = newer.status, .state = newer.state};
  } else if (library.fabric == nullptr || library.fabric(device, &info) != nvml::kSuccess) {
    return "";
  }
  if (info.state == nvml::kFabricNotStarted || info.state == nvml::kFabricInProgress)
    return "Fabric Manager is not ready";
  if (info.state == nvml::kFabricCompleted && info.status != nvml::kSuccess &&
      info.status != nvml::kNotSupported)
    return "Fabric Manager could not register it: " + library.describe(info.status);
  return "";
}

std::optional<bool> needs_reset(const nvml::Library& library, nvml::Device device) {
  nvml::FieldValue action{.field = nvml::kRecoveryActionField};
  if (library.field_values == nullptr ||
      library.field_values(device, 1, &action) != nvml::kSuccess || action.status != nvml::kSuccess)
    return std::nullopt;
  return action.value != 0;
}

}  // namespace gl
