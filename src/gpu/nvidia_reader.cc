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
  std::vector<Slot*> listed;
  for (unsigned index = 0; index < count; ++index) {
    Slot& slot = slots_[index];
    Gpu& card = slot.card;
    const nvml::Status status = read_card(index, with_utilization, slot);
    // Behind someone else's fence, CUDA and nvidia-smi drop such a card and renumber the rest.
    if (status == nvml::kNoPermission && card.names.uuid.empty()) continue;
    card.names.index = static_cast<int>(listed.size());
    card.fault = status == nvml::kSuccess ? "" : nvml_.describe(status);
    card.lost = status == nvml::kGpuIsLost || status == nvml::kResetRequired;
    if (slot.split && slot.slices.empty() && card.fault.empty())
      card.fault = "it is in MIG mode, and has no slices";
    listed.push_back(&slot);
  }
  if (listed.empty()) return fail(Code::kNoGpu, "the NVIDIA driver lists no GPU that may be used");

  update_links(listed);
  std::vector<Gpu> gpus;
  for (Slot* slot : listed) {
    const Gpu& card = slot->card;
    slot->card.links = links_[card.names.index];
    if (slot->slices.empty()) gpus.push_back(card);
    for (const auto& [slice, known] : slot->slices) {
      Gpu& gpu = gpus.emplace_back(known);
      gpu.names.index = card.names.index;
      gpu.lost = card.lost;
      if (!card.fault.empty()) gpu.fault = card.fault;
    }
  }
  return gpus;
}

void NvidiaReader::update_links(const std::vector<Slot*>& slots) {
  std::string cards =
      nvml_.simulated_changes != nullptr ? std::to_string(nvml_.simulated_changes()) : "";
  std::vector<nvml::Device> devices;
  for (const Slot* slot : slots) {
    cards.append(slot->card.names.uuid).push_back(slot->card.fault.empty() ? ' ' : '!');
    devices.push_back(slot->card.fault.empty() ? slot->device : nullptr);
  }
  if (std::exchange(linked_cards_, cards) != cards) links_ = read_links(nvml_, devices);
}

nvml::Status NvidiaReader::read_card(unsigned index, bool with_utilization, Slot& slot) {
  Gpu& card = slot.card;
  card.processes.clear();
  std::string uuid;
  nvml::Status status = nvml_.handle(index, &slot.device);
  if (status == nvml::kSuccess) status = read_text(nvml_.uuid, slot.device, uuid);
  if (status != nvml::kSuccess) return status;
  if (uuid != card.names.uuid || with_utilization) {
    Gpu found;
    found.names.uuid = uuid;
    if (status = identify(slot.device, found); status != nvml::kSuccess) return status;
    card = std::move(found);
    nvml::Utilization utilization{};
    if (nvml_.utilization(slot.device, &utilization) == nvml::kSuccess)
      card.utilization = static_cast<int>(utilization.gpu);
    watch_events(slot);
  }
  const auto slices = list_slices(nvml_, slot.device);
  slot.split = slices.has_value();
  if (slices) return read_slices(*slices, slot);
  slot.slices.clear();
  return read_use(slot.device, card);
}

nvml::Status NvidiaReader::read_slices(const std::vector<Slice>& slices, Slot& slot) const {
  std::vector<std::pair<Slice, Gpu>> found;
  for (const Slice& slice : slices) {
    std::string uuid;
    if (const nvml::Status status = read_text(nvml_.uuid, slice.device, uuid);
        status != nvml::kSuccess)
      return status;
    const auto known = std::find_if(slot.slices.begin(), slot.slices.end(), [&](const auto& one) {
      return one.second.names.uuid == uuid && one.first.gpu_instance == slice.gpu_instance &&
             one.second.fault.empty();
    });
    Gpu& gpu =
        found.emplace_back(slice, known != slot.slices.end() ? known->second : slot.card).second;
    if (known == slot.slices.end()) {
      gpu.parent = slot.card.names.uuid;
      gpu.names.uuid = uuid;
      gpu.utilization.reset();
      // A slice is named like "NVIDIA H100 80GB HBM3 MIG 1g.10gb".
      read_text(nvml_.name, slice.device, gpu.model);
      gpu.mig = lower(gpu.model.substr(gpu.model.rfind(' ') + 1));
      const std::string root = nvml_.simulated_root != nullptr ? nvml_.simulated_root() : "";
      const bool has_files = !gpu.devices.empty();
      gpu.fault = !has_files || add_capabilities(root, slice, gpu)
                      ? ""
                      : "its capability nodes are not in mig-minors";
    }
    if (const nvml::Status status = read_use(slice.device, gpu); status != nvml::kSuccess)
      return status;
  }
  slot.slices = std::move(found);
  return nvml::kSuccess;
}

nvml::Status NvidiaReader::read_use(nvml::Device device, Gpu& gpu) const {
  gpu.processes.clear();
  // Memory first: a process that starts in between is then listed, rather than unexplained.
  read_memory(device, gpu);
  const nvml::Status status = read_processes(device, true, gpu);
  // These make no card busy; they only explain memory that is in use.
  if (status == nvml::kSuccess && gpu.memory_used != 0) read_processes(device, false, gpu);
  return status;
}

void NvidiaReader::watch_events(Slot& slot) {
  if (nvml_.next_event == nullptr ||
      std::exchange(slot.watched, slot.card.names.uuid) == slot.card.names.uuid)
    return;
  if (events_ == nullptr && nvml_.create_events(&events_) != nvml::kSuccess) events_ = nullptr;
  if (events_ != nullptr) nvml_.register_events(slot.device, nvml::kXidEvents, events_);
}

std::vector<Xid> NvidiaReader::take_xids() {
  constexpr size_t kMostAtOnce = 64;
  constexpr unsigned kWholeCard = ~0U;
  std::vector<Xid> xids;
  nvml::Event event{};
  for (size_t taken = 0; events_ != nullptr && taken < kMostAtOnce &&
                         nvml_.next_event(events_, &event, 0) == nvml::kSuccess;
       ++taken) {
    const auto number = static_cast<int>(event.xid);
    for (const auto& [index, slot] : slots_) {
      if (slot.device != event.device) continue;
      if (slot.slices.empty()) xids.push_back({slot.card.names.uuid, number});
      for (const auto& [slice, gpu] : slot.slices) {
        if (event.gpu_instance == kWholeCard || event.gpu_instance == slice.gpu_instance)
          xids.push_back({gpu.names.uuid, number});
      }
      break;
    }
  }
  return xids;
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
    gpu.lockable = {gpu.names.path};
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
    gpu.lockable = {node};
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
