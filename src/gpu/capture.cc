#include "gpu/capture.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "gpu/gpu_health.h"
#include "gpu/mig.h"
#include "gpu/nvidia_reader.h"
#include "model/gpu_ids.h"
#include "os/process.h"

namespace gl {
namespace {

using Json = nlohmann::ordered_json;

/// The times of the driver's calls, by name.
class CallTimes {
 public:
  /// Makes the call a few times, and returns its last status.
  nvml::Status measure(const char* name, const std::function<nvml::Status()>& call) {
    constexpr int kRepeats = 5;
    nvml::Status status = nvml::kSuccess;
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      const auto began = std::chrono::steady_clock::now();
      status = call();
      const std::chrono::duration<double, std::milli> took =
          std::chrono::steady_clock::now() - began;
      times_[name].push_back(took.count());
    }
    return status;
  }

  /// The median of each call.
  [[nodiscard]] Json medians() const {
    Json medians = Json::object();
    for (auto [name, times] : times_) {
      std::sort(times.begin(), times.end());
      medians[name] = std::round(times[times.size() / 2] * 1e4) / 1e4;
    }
    return medians;
  }

 private:
  std::map<std::string, std::vector<double>> times_;
};

/// The code of each call that fails. Nothing if the GPU is behind a fence, and so is not listed.
std::optional<Json> try_calls(const nvml::Library& library, unsigned index, nvml::Device& device,
                              CallTimes& times) {
  Json errors = Json::object();
  const auto ask = [&](const char* name, const std::function<nvml::Status()>& call) {
    const nvml::Status status = times.measure(name, call);
    if (status != nvml::kSuccess) errors[name] = status;
    return status;
  };
  const nvml::Status opened = ask("handle", [&] { return library.handle(index, &device); });
  if (opened == nvml::kNoPermission) return std::nullopt;
  if (opened != nvml::kSuccess) return errors;
  unsigned minor_number = 0;
  nvml::PciInfo pci{};
  nvml::Utilization rates{};
  Gpu gpu;
  ask("minor", [&] { return library.minor_number(device, &minor_number); });
  ask("pci", [&] { return library.pci(device, &pci); });
  times.measure("utilization", [&] { return library.utilization(device, &rates); });
  // A GPU in MIG mode is read through its slices.
  const auto slices = list_slices(library, device).value_or(std::vector<Slice>{{device}});
  if (slices.empty()) return errors;
  ask("memory", [&] { return read_memory(library, slices[0].device, gpu); });
  ask("processes", [&] { return list_processes(library, slices[0].device, true, gpu.processes); });
  return errors;
}

/// What a GPU and a slice have in common.
void add_use(const Gpu& gpu, Json& json) {
  json["memory_mib"] = gpu.memory_total.value_or(0) / kMiB;
  Gpu with_cache = gpu;
  with_cache.caches_pages = false;
  json["unlisted_memory_mib"] = with_cache.unlisted_memory() / kMiB;
  json["processes"] = Json::array();
  for (const GpuProcess& process : gpu.processes) {
    const char* type = !process.compute ? "graphics" : process.graphics ? "both" : "compute";
    Json listed{{"pid", process.pid}, {"type", type}};
    if (process.memory) listed["memory_mib"] = *process.memory / kMiB;
    if (const auto info = os::inspect_process(process.pid)) listed["name"] = info->name;
    json["processes"].push_back(listed);
  }
}

/// `units` is the GPU itself, or its slices.
Json describe_gpu(const nvml::Library& library, nvml::Device device,
                  const std::vector<const Gpu*>& units) {
  const Gpu& gpu = *units.front();
  const int index = gpu.names.index;
  // The simulator needs these names even where the driver does not tell them.
  constexpr int kUnusedMinors = 1000;
  Json json{{"uuid", gpu.physical_uuid().empty() ? formatted("GPU-unknown-{}", index)
                                                 : gpu.physical_uuid()},
            {"pci", gpu.names.pci},
            {"minor", gpu.names.minor == kUnknownNumber ? kUnusedMinors + index : gpu.names.minor},
            {"name", gpu.model.substr(0, gpu.model.find(" MIG "))},
            {"utilization", gpu.utilization.value_or(0)},
            {"memory_is_numa_node", gpu.caches_pages}};
  if (!gpu.near_cores.empty()) json["cpus"] = gpu.near_cores;
  add_use(gpu.mig.empty() ? gpu : Gpu(), json);
  if (gpu.lost) return json;
  if (const auto verdict = needs_reset(library, device)) json["needs_reset"] = *verdict;
  const auto slices = list_slices(library, device);
  if (!slices) return json;
  json["mig"] = Json::array();
  for (size_t i = 0; i < std::min(slices->size(), units.size()); ++i) {
    Json slice{{"uuid", units[i]->names.uuid},
               {"profile", units[i]->mig},
               {"gpu_instance", (*slices)[i].gpu_instance}};
    add_use(*units[i], slice);
    json["mig"].push_back(slice);
  }
  return json;
}

/// A group is named after the first GPU in it.
void add_links(const Gpu& gpu, Json& json) {
  json["nvlink"] = Json::array();
  json["pcie_switch"] = json["numa_node"] = gpu.names.index;
  for (int other = static_cast<int>(gpu.links.size()) - 1; other >= 0; --other) {
    if (other == gpu.names.index) continue;
    const Link link = gpu.link_to({.names = {.index = other}});
    if (link == Link::kNvlink) json["nvlink"].insert(json["nvlink"].begin(), other);
    if (link == Link::kSwitch && other < gpu.names.index) json["pcie_switch"] = other;
    if (link != Link::kSystem && other < gpu.names.index) json["numa_node"] = other;
  }
}

/// The address that follows this one, as the simulator orders its GPUs by address.
std::string next_address(const std::string& address) {
  const Strings parts = split(address, ":.");
  const auto number = [&](size_t part) {
    return to_integer<unsigned>(parts[part], 16).value_or(0);
  };
  const unsigned place = (number(1) << 8U | number(2) << 3U | number(3)) + 1;
  return formatted("{}:{:02x}:{:02x}.{}", parts[0], place >> 8U, place >> 3U & 0x1fU, place & 7U);
}

}  // namespace

Result<std::string> capture_machine(const nvml::Library& library) {
  const auto gpus = NvidiaReader(library).survey();
  if (!gpus) return pass_on(gpus);
  unsigned count = 0;
  library.count(&count);
  CallTimes times;
  Json machine = Json::object();
  Json captured = Json::array();
  std::string address = "0000:00:00.0";
  for (unsigned index = 0; index < count; ++index) {
    nvml::Device device = nullptr;
    const auto errors = try_calls(library, index, device, times);
    std::vector<const Gpu*> units;
    for (const Gpu& gpu : *gpus) {
      if (gpu.names.index == std::ssize(captured)) units.push_back(&gpu);
    }
    if (!errors || units.empty()) continue;
    Json entry = describe_gpu(library, device, units);
    add_links(*units.front(), entry);
    address = normal_pci_address(units.front()->names.pci).value_or(next_address(address));
    entry["pci"] = address;
    if (!errors->empty()) entry["errors"] = *errors;
    if (!units.front()->fabric_fault.empty()) machine["fabric"] = "starting";
    captured.push_back(entry);
  }
  const Json medians = times.medians();
  double others = 0;
  for (const char* name : {"handle", "memory", "utilization"}) others += medians.value(name, 0.0);
  machine["latency_ms"] = {{"processes", medians.value("processes", 0.0)},
                           {"other", std::round(others / 3 * 1e4) / 1e4}};
  machine["measured_ms"] = medians;
  machine["gpus"] = captured;
  return printable_json(machine.dump(2, ' ', false, Json::error_handler_t::replace)) + "\n";
}

}  // namespace gl
