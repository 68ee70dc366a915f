#include "gpu/nvml_library.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include "base/text.h"

namespace gl::nvml {

namespace {

std::string identity_of(const std::string& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 ? formatted("{} {}", file.st_ino, file.st_mtime) : "";
}

}  // namespace

bool Library::is_replaced() const { return identity_of(path) != file_identity; }

Result<Library> Library::load(const std::string& name) {
  void* file = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (file == nullptr) {
    return fail(Code::kNoGpu, "looked for NVIDIA's driver library and could not load it ({})",
                ::dlerror());
  }

  Library library;
  Strings missing;
  const auto find = [&](auto& function, const std::string& symbol) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(::dlsym(file, symbol.c_str()));
    return function != nullptr;
  };
  const auto require = [&](auto& function, const std::string& symbol) {
    if (!find(function, symbol)) missing.push_back(symbol);
  };
  require(library.init, "nvmlInit_v2");
  require(library.error_string, "nvmlErrorString");
  require(library.count, "nvmlDeviceGetCount_v2");
  require(library.handle, "nvmlDeviceGetHandleByIndex_v2");
  require(library.uuid, "nvmlDeviceGetUUID");
  require(library.name, "nvmlDeviceGetName");
  require(library.minor_number, "nvmlDeviceGetMinorNumber");
  require(library.pci, "nvmlDeviceGetPciInfo_v3");
  require(library.memory, "nvmlDeviceGetMemoryInfo");
  require(library.utilization, "nvmlDeviceGetUtilizationRates");
  find(library.memory_v2, "nvmlDeviceGetMemoryInfo_v2");
  find(library.common_ancestor, "nvmlDeviceGetTopologyCommonAncestor");
  find(library.p2p_status, "nvmlDeviceGetP2PStatus");
  find(library.mig_mode, "nvmlDeviceGetMigMode");
  find(library.most_slices, "nvmlDeviceGetMaxMigDeviceCount");
  find(library.slice, "nvmlDeviceGetMigDeviceHandleByIndex");
  find(library.gpu_instance, "nvmlDeviceGetGpuInstanceId");
  find(library.compute_instance, "nvmlDeviceGetComputeInstanceId");
  find(library.fabric, "nvmlDeviceGetGpuFabricInfo");
  find(library.fabric_v2, "nvmlDeviceGetGpuFabricInfoV");
  find(library.cpu_affinity, "nvmlDeviceGetCpuAffinity");
  find(library.numa_node, "nvmlDeviceGetNumaNodeId");
  find(library.field_values, "nvmlDeviceGetFieldValues");
  find(library.create_events, "nvmlEventSetCreate");
  find(library.register_events, "nvmlDeviceRegisterEvents");
  find(library.next_event, "nvmlEventSetWait_v2");
  find(library.simulated_root, "gpuLeaseSimRoot");
  find(library.simulated_changes, "gpuLeaseSimChanges");
  find(library.simulated_file, "gpuLeaseSimDeviceFile");
  find(library.simulated_error, "gpuLeaseSimLastError");

  // Drivers before 510 have only the second version, whose records are the same.
  const auto has = [&](const char* symbol) { return ::dlsym(file, symbol) != nullptr; };
  const bool third = has("nvmlDeviceGetComputeRunningProcesses_v3");
  const std::string version = third ? "_v3" : "_v2";
  require(library.compute_processes, "nvmlDeviceGetComputeRunningProcesses" + version);
  require(library.graphics_processes, "nvmlDeviceGetGraphicsRunningProcesses" + version);
  // Early 535 drivers write longer records, and are known by this pair of symbols.
  if (third && has("nvmlDeviceGetConfComputeMemSizeInfo") &&
      !has("nvmlDeviceGetRunningProcessDetailList")) {
    library.process_record_size = 32;
  }
  if (!missing.empty()) {
    return fail(Code::kNoGpu, "{} lacks {}, so the NVIDIA driver is too old", name,
                missing.front());
  }

  if (Dl_info loaded{}; ::dladdr(reinterpret_cast<void*>(library.init), &loaded) != 0)
    library.path = loaded.dli_fname;
  library.file_identity = identity_of(library.path);
  const Status status = library.init();
  if (status == kSuccess) return library;
  if (status == kVersionMismatch) {
    return fail(Code::kDriver,
                "the NVIDIA driver has been upgraded and the old kernel module is still loaded, so "
                "every new job would fail; an admin must reboot, or drain and reload the module");
  }
  if (library.simulated_error != nullptr && *library.simulated_error() != '\0')
    return fail(Code::kUsage, "{}", library.describe(status));
  return fail(Code::kDriver, "{} was found, but could not start: {}", name,
              library.describe(status));
}

std::string Library::describe(Status status) const {
  if (simulated_error != nullptr && status == kDriverNotLoaded && *simulated_error() != '\0')
    return simulated_error();
  const char* text = error_string(status);
  return formatted("{} (NVML error {})", text != nullptr ? text : "unknown error", status);
}

}  // namespace gl::nvml
