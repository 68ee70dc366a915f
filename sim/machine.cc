#include "machine.h"

#include <algorithm>

#include "core/gpu_ids.h"
#include "protocol/json_fields.h"

namespace gl::sim {
namespace {

using protocol::FieldReader;

struct ListedProcess {
  int pid = 0;
  std::optional<uint32_t> memory_mib;
  std::string type = "compute";
};

void fields(FieldReader& read, ListedProcess& process) {
  read("pid", process.pid);
  read("memory_mib", process.memory_mib);
  read("type", process.type);
}

Result<> require(const FieldReader::Input& json, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (!json.contains(key) || json[key].is_null())
      return fail(Code::kUsage, "\"{}\" is missing", key);
  }
  return {};
}

/// What a card and a slice have in common. It is the last to read, so it reports any bad field.
Result<> read_unit(FieldReader& read, std::string_view prefix, SimulatedGpu& gpu) {
  uint32_t memory_mib = 0;
  uint32_t unlisted_mib = 0;
  std::vector<ListedProcess> processes;
  read("uuid", gpu.uuid);
  read("memory_mib", memory_mib);
  read("unlisted_memory_mib", unlisted_mib);
  read("processes", processes);
  if (const auto& field = read.bad_field())
    return fail(Code::kUsage, "\"{}\" has the wrong type or value", *field);
  if (!gpu.uuid.starts_with(prefix) || gpu.uuid.size() > 80 ||
      gpu.uuid.find_first_of(", \t\n") != std::string::npos) {
    return fail(Code::kUsage, "{} is not a UUID like {}5f1c0a52-...", quoted_value(gpu.uuid),
                prefix);
  }
  gpu.memory = memory_mib * kMiB;
  gpu.unlisted_memory = unlisted_mib * kMiB;
  for (const ListedProcess& listed : processes) {
    GpuProcess& process = gpu.processes.emplace_back();
    process.pid = listed.pid;
    process.compute = listed.type != "graphics";
    if (listed.memory_mib) process.memory = *listed.memory_mib * kMiB;
  }
  return {};
}

Result<std::vector<SimulatedGpu>> parse_slices(const FieldReader::Input& list,
                                               const SimulatedGpu& card) {
  if (!list.is_array()) return fail(Code::kUsage, "\"mig\" must be a list");
  std::vector<SimulatedGpu> slices;
  for (const auto& json : list) {
    if (auto whole = require(json, {"uuid", "profile", "gpu_instance", "memory_mib"}); !whole)
      return pass_on(whole);
    SimulatedGpu& slice = slices.emplace_back(SimulatedGpu{.node = card.node, .lost = card.lost});
    FieldReader read(json);
    read("profile", slice.name);
    read("gpu_instance", slice.gpu_instance);
    if (auto done = read_unit(read, "MIG-", slice); !done) return pass_on(done);
    slice.name = formatted("{} MIG {}", card.name, slice.name);
  }
  return slices;
}

Result<SimulatedGpu> parse_gpu(const FieldReader::Input& json) {
  if (auto whole = require(json, {"uuid", "pci", "minor", "memory_mib"}); !whole)
    return pass_on(whole);
  SimulatedGpu gpu;
  FieldReader read(json);
  read("pci", gpu.pci);
  read("minor", gpu.minor);
  read("name", gpu.name);
  read("node", gpu.node);
  read("utilization", gpu.utilization);
  read("lost", gpu.lost);
  read("nvlink", gpu.nvlink);
  read("pcie_switch", gpu.pcie_switch);
  read("numa_node", gpu.numa_node);
  read("xids", gpu.xids);
  if (auto done = read_unit(read, "GPU-", gpu); !done) return pass_on(done);
  const auto pci = normal_pci_address(gpu.pci);
  if (!pci)
    return fail(Code::kUsage, "{} is not a PCI address like 0000:17:00.0", quoted_value(gpu.pci));
  gpu.pci = *pci;
  if (!json.contains("mig")) return gpu;
  auto slices = parse_slices(json["mig"], gpu);
  if (!slices) return pass_on(slices);
  gpu.slices = std::move(*slices);
  return gpu;
}

Result<> check_count(int64_t count) {
  if (count >= 1 && count <= int64_t{kMostGpus}) return {};
  return fail(Code::kUsage, "a simulated machine has 1 to {} GPUs, not {}", kMostGpus, count);
}

}  // namespace

Result<Machine> numbered_machine(int count) {
  if (auto checked = check_count(count); !checked) return pass_on(checked);
  Machine machine;
  for (int index = 0; index < count; ++index) {
    const std::string scrambled = fingerprint(formatted("{} simulated", index)).substr(8);
    // No minor equals its index, so that a program that mixes them up shows it.
    machine.gpus.push_back(
        {.uuid = formatted("GPU-{}-0000-4000-8000-{:012x}", scrambled, index),
         .pci = formatted("{:04x}:{:02x}:00.0", index / 8, 0x17 + index % 8 * 16),
         .minor = (index + 1) % std::max(count, 2),
         .memory = 81559 * kMiB});
  }
  return machine;
}

Result<Machine> parse_machine(std::string_view text) {
  FieldReader::Input json;
  try {
    json = FieldReader::Input::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    return fail(Code::kUsage, "not JSON:{}", printable(what.substr(what.find(']') + 1, 200)));
  }
  Machine machine;
  FieldReader read(json);
  read("hang", machine.hang);
  read("driver", machine.driver);
  read("root", machine.root);
  if (read.bad_field() || !json.contains("gpus") || !json["gpus"].is_array()) {
    return fail(Code::kUsage, R"(it must be like {{"hang": false, "gpus": [...]}})");
  }
  if (auto checked = check_count(std::ssize(json["gpus"])); !checked) return pass_on(checked);
  for (const auto& entry : json["gpus"]) {
    auto gpu = parse_gpu(entry);
    if (!gpu) return fail(Code::kUsage, "gpus[{}]: {}", machine.gpus.size(), gpu.error().message);
    for (const SimulatedGpu& other : machine.gpus) {
      if (other.uuid == gpu->uuid || other.pci == gpu->pci || other.minor == gpu->minor) {
        return fail(Code::kUsage, "gpus[{}] repeats the uuid, pci or minor of another GPU",
                    machine.gpus.size());
      }
    }
    machine.gpus.push_back(std::move(*gpu));
  }
  std::sort(machine.gpus.begin(), machine.gpus.end(),
            [](const SimulatedGpu& a, const SimulatedGpu& b) { return a.pci < b.pci; });
  return machine;
}

}  // namespace gl::sim
