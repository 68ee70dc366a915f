#include "gpu/nvidia_reader.h"

#include <algorithm>

#include "gpu/device_files.h"
#include "gpu/gpu_health.h"
#include "gpu/topology.h"
#include "model/gpu_ids.h"
#include "os/clock.h"
#include "os/files.h"

namespace gl {
namespace {

nvml::Status read_text(decltype(nvml::Library::uuid) function, nvml::Device device,
                       std::string& text) {
  std::array<char, nvml::kTextSize + 1> buffer{};
  const nvml::Status status = function(device, buffer.data(), nvml::kTextSize);
  text = buffer.data();
  return status;
}

/// A dead GPU answers "Unknown Error" as often as "GPU is lost", but so can a healthy one, once.
bool means_lost(nvml::Status status, Duration failing_for) {
  return status == nvml::kGpuIsLost || status == nvml::kResetRequired ||
         (status == nvml::kUnknownError && failing_for >= std::chrono::seconds(3));
}

}  // namespace

unsigned NvidiaReader::simulated_changes() const {
  return nvml_.simulated_changes != nullptr ? nvml_.simulated_changes() : 0;
}

// ---- What is there

NvidiaReader::Layout NvidiaReader::read_layout(unsigned index, Board& board) const {
  Layout layout{nvml_.handle(index, &board.device)};
  if (layout.status == nvml::kSuccess)
    layout.status = read_text(nvml_.uuid, board.device, layout.uuid);
  auto slices = layout.status == nvml::kSuccess ? list_slices(nvml_, board.device) : std::nullopt;
  if (!slices) return layout;
  Strings uuids;
  for (const Slice& slice : *slices) {
    const nvml::Status status = read_text(nvml_.uuid, slice.device, uuids.emplace_back());
    if (status != nvml::kSuccess) return {status};
  }
  layout.slice_uuids = std::move(uuids);
  board.slices = std::move(*slices);
  return layout;
}

nvml::Status NvidiaReader::identify(Board& board) const {
  Gpu gpu{.names = {.uuid = board.layout.uuid, .minor = kUnknownNumber}};
  unsigned minor_number = 0;
  nvml::PciInfo pci{};
  const nvml::Status numbered = nvml_.minor_number(board.device, &minor_number);
  const nvml::Status located = nvml_.pci(board.device, &pci);
  for (const nvml::Status status : {numbered, located}) {
    if (status == nvml::kSuccess || status == nvml::kNotSupported) continue;  // As under WSL.
    if (board.known.names.uuid != gpu.names.uuid) board.known = std::move(gpu);
    return status;
  }
  pci.bus_id.back() = '\0';
  if (numbered == nvml::kSuccess) gpu.names.minor = static_cast<int>(minor_number);
  if (located == nvml::kSuccess)
    gpu.names.pci = normal_pci_address(pci.bus_id.data()).value_or(pci.bus_id.data());
  read_text(nvml_.name, board.device, gpu.model);
  find_device_files(nvml_, board.device, gpu);
  // The only GPU of this kind that drivers without the call support is the GH200.
  unsigned node = 0;
  gpu.caches_pages = nvml_.numa_node != nullptr
                         ? nvml_.numa_node(board.device, &node) == nvml::kSuccess
                         : gpu.model.find("GH200") != std::string::npos;
  gpu.near_cores = read_near_cores(nvml_, board.device);
  board.known = std::move(gpu);
  return nvml::kSuccess;
}

Gpu NvidiaReader::describe_slice(const Board& board, size_t slice) const {
  Gpu gpu = board.known;
  gpu.parent = board.known.names.uuid;
  gpu.names.uuid = board.layout.slice_uuids.value_or(Strings()).at(slice);
  // A slice is named like "NVIDIA H100 80GB HBM3 MIG 1g.10gb".
  read_text(nvml_.name, board.slices[slice].device, gpu.model);
  gpu.mig = lower(gpu.model.substr(gpu.model.rfind(' ') + 1));
  const std::string root = nvml_.simulated_root != nullptr ? nvml_.simulated_root() : "";
  if (!gpu.devices.empty() && !add_capabilities(root, board.slices[slice], gpu))
    gpu.fault = "its capability nodes are not in mig-minors";
  return gpu;
}

Result<std::vector<Gpu>> NvidiaReader::survey(const std::function<void()>& on_progress) {
  if (const nvml::Status status = nvml_.count(&count_); status != nvml::kSuccess) {
    return fail(Code::kDriver, "the driver cannot count its GPUs: {}", nvml_.describe(status));
  }
  changes_ = simulated_changes();
  const std::vector<Unit> before = std::exchange(units_, {});
  std::vector<Board*> listed;
  for (unsigned index = 0; index < count_; ++index) {
    Board& board =
        boards_.try_emplace(index, Board{{.names = {.minor = kUnknownNumber}}}).first->second;
    board.layout = read_layout(index, board);
    board.identified =
        board.layout.status == nvml::kSuccess ? identify(board) : board.layout.status;
    on_progress();
    // Behind someone else's fence, CUDA and nvidia-smi drop such a GPU and renumber the rest.
    if (board.identified == nvml::kNoPermission && board.known.names.uuid.empty()) continue;
    board.known.names.index = static_cast<int>(listed.size());
    listed.push_back(&board);

    const size_t first = units_.size();
    if (board.identified == nvml::kSuccess) {
      watch_events(board);
      for (size_t slice = 0; board.layout.slice_uuids && slice < board.slices.size(); ++slice)
        units_.push_back({index, slice, describe_slice(board, slice)});
    } else {
      // A lost GPU keeps its slices, as jobs hold them.
      std::copy_if(before.begin(), before.end(), std::back_inserter(units_), [&](const Unit& unit) {
        return unit.board == index && unit.gpu.physical_uuid() == board.known.names.uuid;
      });
    }
    if (units_.size() == first) units_.push_back({index, std::nullopt, board.known});
  }
  if (listed.empty()) return fail(Code::kNoGpu, "the NVIDIA driver lists no GPU that may be used");
  update_links(listed, on_progress);

  std::vector<Gpu> gpus;
  for (Unit& unit : units_) {
    unit.gpu.names.index = boards_[unit.board].known.names.index;
    unit.gpu.links = links_[unit.gpu.names.index];
    gpus.push_back(read_unit(unit, Depth::kCheck, true));
    on_progress();
  }
  return gpus;
}

void NvidiaReader::update_links(const std::vector<Board*>& boards,
                                const std::function<void()>& on_progress) {
  std::string names = std::to_string(changes_);
  std::vector<nvml::Device> devices;
  for (const Board* board : boards) {
    const bool works = board->identified == nvml::kSuccess;
    names.append(board->known.names.uuid).push_back(works ? ' ' : '!');
    devices.push_back(works ? board->device : nullptr);
  }
  if (std::exchange(linked_gpus_, names) != names) links_ = read_links(nvml_, devices, on_progress);
}

// ---- What it is doing

std::optional<Gpu> NvidiaReader::read(size_t position, Depth depth) {
  unsigned count = 0;
  if (nvml_.count(&count) != nvml::kSuccess || count != count_ || simulated_changes() != changes_ ||
      position >= units_.size())
    return std::nullopt;
  Unit& unit = units_[position];
  Board& board = boards_[unit.board];
  if (read_layout(unit.board, board) != board.layout) return std::nullopt;
  if (board.identified != board.layout.status && identify(board) != board.identified)
    return std::nullopt;
  // The driver makes its files on demand.
  if (!unit.gpu.lockable.empty()) unit.gpu.has_file = os::exists(unit.gpu.names.path);
  return read_unit(unit, depth, depth == Depth::kSample);
}

Gpu NvidiaReader::read_unit(Unit& unit, Depth depth, bool with_utilization) {
  const Board& board = boards_[unit.board];
  const bool sliceless = board.layout.slice_uuids && !unit.slice;
  nvml::Status status = board.identified;
  if (status == nvml::kSuccess && !sliceless) {
    status = unit.use.read(nvml_, unit.slice ? board.slices[*unit.slice].device : board.device,
                           depth, list_times_, unit.gpu);
    unit.gpu.fabric_fault = fabric_fault(nvml_, board.device);
  } else {
    unit.gpu.processes.clear();
  }
  if (with_utilization) unit.gpu.utilization.reset();
  if (nvml::Utilization rates{}; with_utilization && status == nvml::kSuccess &&
                                 !board.layout.slice_uuids &&
                                 nvml_.utilization(board.device, &rates) == nvml::kSuccess)
    unit.gpu.utilization = static_cast<int>(rates.gpu);

  Gpu gpu = unit.gpu;
  const Duration now = os::monotonic_time();
  const Duration failing_since = unit.failing_since.value_or(now);
  unit.failing_since = status != nvml::kSuccess ? std::optional(failing_since) : std::nullopt;
  if (status != nvml::kSuccess) {
    gpu.fault = nvml_.describe(status);
    gpu.lost = means_lost(status, now - failing_since) ||
               (board.layout.status != nvml::kSuccess && status != nvml::kNoPermission);
  } else if (sliceless) {
    gpu.fault = "it is in MIG mode, and has no slices";
    gpu.remedy = formatted(
        "make slices with 'nvidia-smi mig -i {0} -cgi PROFILE -C', or drain the machine and leave "
        "MIG mode with 'nvidia-smi -i {0} -mig 0'",
        gpu.names.index);
  }
  return gpu;
}

// ---- Xids

void NvidiaReader::watch_events(Board& board) {
  if (nvml_.next_event == nullptr ||
      std::exchange(board.watched, board.layout.uuid) == board.layout.uuid)
    return;
  if (events_ == nullptr && nvml_.create_events(&events_) != nvml::kSuccess) events_ = nullptr;
  if (events_ != nullptr) nvml_.register_events(board.device, nvml::kXidEvents, events_);
}

std::vector<Xid> NvidiaReader::take_xids() {
  constexpr size_t kMostAtOnce = 64;
  constexpr unsigned kNoInstance = ~0U;
  std::vector<Xid> xids;
  std::map<nvml::Device, std::optional<bool>> verdicts;  // One crash can give hundreds.
  nvml::Event event{};
  for (size_t taken = 0; events_ != nullptr && taken < kMostAtOnce &&
                         nvml_.next_event(events_, &event, 0) == nvml::kSuccess;
       ++taken) {
    if (!verdicts.contains(event.device)) verdicts[event.device] = needs_reset(nvml_, event.device);
    for (const Unit& unit : units_) {
      const Board& board = boards_[unit.board];
      if (board.device != event.device) continue;
      if (!unit.slice || event.gpu_instance == kNoInstance ||
          event.gpu_instance == board.slices.at(*unit.slice).gpu_instance)
        xids.push_back({unit.gpu.names.uuid, static_cast<int>(event.xid), verdicts[event.device]});
    }
  }
  return xids;
}

}  // namespace gl
