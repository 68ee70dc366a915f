#include "gpu/nvidia_reader.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/gpu_ids.h"
#include "gpu/topology.h"
#include "os/files.h"

namespace gl {
namespace {

constexpr uint32_t kNvidiaMajor = 195;

nvml::Status read_text(decltype(nvml::Library::uuid) function, nvml::Device device,
                       std::string& text) {
  std::array<char, nvml::kTextSize + 1> buffer{};
  const nvml::Status status = function(device, buffer.data(), nvml::kTextSize);
  text = buffer.data();
  return status;
}

/// The card's /dev/dri nodes, through which Vulkan and EGL reach it.
void add_drm_devices(Gpu& gpu) {
  const std::string folder = formatted("/sys/bus/pci/devices/{}/drm", gpu.names.pci);
  for (const std::string& node : os::list_folder(folder)) {
    const auto text = os::read_file(formatted("{}/{}/dev", folder, node));
    const Strings numbers = split(text.value_or(""), ":\n");
    if (numbers.size() != 2) continue;
    const auto major_number = to_integer<uint32_t>(numbers[0]);
    const auto minor_number = to_integer<uint32_t>(numbers[1]);
    if (major_number && minor_number) gpu.devices.push_back({*major_number, *minor_number});
  }
}

}  // namespace

Result<std::vector<Gpu>> NvidiaReader::read(bool with_utilization) {
  unsigned count = 0;
  if (const nvml::Status status = nvml_.count(&count); status != nvml::kSuccess) {
    return fail(Code::kDriver, "the driver cannot count its GPUs: {}", nvml_.describe(status));
  }
  std::vector<Gpu> gpus;
  std::vector<unsigned> listed;
  for (unsigned slot = 0; slot < count; ++slot) {
    Gpu& gpu = slots_[slot];
    const nvml::Status status = read_card(slot, with_utilization, gpu);
    // Behind someone else's fence, CUDA and nvidia-smi drop such a card and renumber the rest.
    if (status == nvml::kNoPermission && gpu.names.uuid.empty()) continue;
    gpu.names.index = static_cast<int>(gpus.size());
    gpu.fault = status == nvml::kSuccess ? "" : nvml_.describe(status);
    gpu.lost = status == nvml::kGpuIsLost || status == nvml::kResetRequired;
    gpus.push_back(gpu);
    listed.push_back(slot);
  }
  if (gpus.empty()) return fail(Code::kNoGpu, "the NVIDIA driver lists no GPU that may be used");
  add_links(listed, gpus);
  return gpus;
}

void NvidiaReader::add_links(const std::vector<unsigned>& slots, std::vector<Gpu>& gpus) {
  std::string cards =
      nvml_.simulated_changes != nullptr ? std::to_string(nvml_.simulated_changes()) : "";
  for (const Gpu& gpu : gpus) cards.append(gpu.names.uuid).push_back(gpu.fault.empty() ? ' ' : '!');
  if (std::exchange(linked_cards_, cards) != cards) {
    std::vector<nvml::Device> devices(gpus.size());
    for (size_t i = 0; i < gpus.size(); ++i) {
      if (!gpus[i].fault.empty() || nvml_.handle(slots[i], &devices[i]) != nvml::kSuccess)
        devices[i] = nullptr;
    }
    links_ = read_links(nvml_, devices);
  }
  for (size_t i = 0; i < gpus.size(); ++i) gpus[i].links = links_[i];
}

nvml::Status NvidiaReader::read_card(unsigned slot, bool with_utilization, Gpu& gpu) const {
  gpu.processes.clear();
  nvml::Device device = nullptr;
  std::string uuid;
  nvml::Status status = nvml_.handle(slot, &device);
  if (status == nvml::kSuccess) status = read_text(nvml_.uuid, device, uuid);
  if (status != nvml::kSuccess) return status;

  if (uuid != gpu.names.uuid || with_utilization) {
    Gpu found;
    found.names.uuid = uuid;
    if (status = identify(device, found); status != nvml::kSuccess) return status;
    gpu = std::move(found);
    nvml::Utilization utilization{};
    if (nvml_.utilization(device, &utilization) == nvml::kSuccess) {
      gpu.utilization = static_cast<int>(utilization.gpu);
    }
  }
  // Memory first: a process that starts in between is then listed, rather than unexplained.
  read_memory(device, gpu);
  status = read_processes(device, true, gpu);
  // These make no card busy; they only explain memory that is in use.
  if (status == nvml::kSuccess && gpu.memory_used != 0) read_processes(device, false, gpu);
  return status;
}

nvml::Status NvidiaReader::identify(nvml::Device device, Gpu& gpu) const {
  unsigned minor_number = 0;
  nvml::PciInfo pci{};
  nvml::Status status = nvml_.minor_number(device, &minor_number);
  if (status == nvml::kSuccess) status = nvml_.pci(device, &pci);
  if (status != nvml::kSuccess) return status;
  read_text(nvml_.name, device, gpu.model);
  pci.bus_id.back() = '\0';
  gpu.names.minor = static_cast<int>(minor_number);
  gpu.names.pci = normal_pci_address(pci.bus_id.data()).value_or(pci.bus_id.data());
  find_device_files(device, gpu);
  return nvml::kSuccess;
}

void NvidiaReader::find_device_files(nvml::Device device, Gpu& gpu) const {
  gpu.names.path = formatted("/dev/nvidia{}", gpu.names.minor);
  if (nvml_.simulated_file == nullptr) {
    gpu.devices.push_back({kNvidiaMajor, static_cast<uint32_t>(gpu.names.minor)});
    gpu.has_file = os::exists(gpu.names.path);
    add_drm_devices(gpu);
    return;
  }
  const std::string node = nvml_.simulated_file(device);
  if (node.empty()) return;
  gpu.names.path = node;
  struct stat status {};
  gpu.has_file = ::stat(node.c_str(), &status) == 0;
  if (gpu.has_file && S_ISCHR(status.st_mode)) {
    gpu.devices.push_back({major(status.st_rdev), minor(status.st_rdev)});
  }
}

void NvidiaReader::read_memory(nvml::Device device, Gpu& gpu) const {
  nvml::MemoryV2 exact{.version = nvml::kMemoryV2Version};
  nvml::Memory with_reserve{};
  if (nvml_.memory_v2 != nullptr && nvml_.memory_v2(device, &exact) == nvml::kSuccess) {
    gpu.memory_total = exact.total;
    gpu.memory_used = exact.used;
  } else if (nvml_.memory(device, &with_reserve) == nvml::kSuccess) {
    gpu.memory_total = with_reserve.total;
    gpu.memory_used = with_reserve.used;
  } else {
    gpu.memory_used.reset();  // Cards that share the system's memory give no figures.
  }
}

nvml::Status NvidiaReader::read_processes(nvml::Device device, bool compute, Gpu& gpu) const {
  const auto list = compute ? nvml_.compute_processes : nvml_.graphics_processes;
  std::vector<nvml::ProcessInfo> buffer;
  unsigned count = 0;
  nvml::Status status = nvml::kInsufficientSize;
  for (int attempt = 0; attempt < 5 && status == nvml::kInsufficientSize; ++attempt) {
    count += 32;                           // The list can grow between two calls.
    buffer.assign(size_t{count} * 2, {});  // Room for drivers that write longer records.
    status = list(device, &count, buffer.data());
  }
  if (status != nvml::kSuccess) return status;

  const auto* records = reinterpret_cast<const char*>(buffer.data());
  for (size_t i = 0; i < std::min<size_t>(count, buffer.size() / 2); ++i) {
    nvml::ProcessInfo record{};
    std::memcpy(&record, records + i * nvml_.process_record_size, sizeof record);
    GpuProcess process{.pid = static_cast<int>(record.pid), .compute = compute};
    if (record.memory != nvml::kValueNotAvailable) process.memory = record.memory;
    const auto same = [&](const GpuProcess& other) { return other.pid == process.pid; };
    if (compute || std::none_of(gpu.processes.begin(), gpu.processes.end(), same)) {
      gpu.processes.push_back(process);
    }
  }
  return status;
}

}  // namespace gl
