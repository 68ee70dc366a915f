#include "machine.h"

#include <algorithm>

#include "model/gpu_ids.h"
#include "model/host.h"
#include "protocol/json_fields.h"

namespace gl::sim {

using protocol::FieldReader;

static void fields(FieldReader& read, Errors& errors) {
  read("handle", errors.handle);
  read("minor", errors.minor);
  read("pci", errors.pci);
  read("memory", errors.memory);
  read("processes", errors.processes);
}

static void fields(FieldReader& read, Latency& latency) {
  read("processes", latency.processes);
  read("other", latency.other);
}

namespace {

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

Failure bad_value(const std::string& field) {
  return fail(Code::kUsage, "\"{}\" has the wrong type or value", field);
}

/// What a GPU and a slice have in common. It is the last to read, so it reports any bad field.
Result<> read_unit(FieldReader& read, std::string_view prefix, SimulatedGpu& gpu) {
  uint32_t memory_mib = 0;
  uint32_t unlisted_mib = 0;
  std::vector<ListedProcess> processes;
  read("uuid", gpu.uuid);
  read("memory_mib", memory_mib);
  read("unlisted_memory_mib", unlisted_mib);
  read("processes", processes);
  if (const auto& field = read.bad_field()) return bad_value(*field);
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
    if (listed.type != "compute" && listed.type != "graphics" && listed.type != "both") {
      return fail(Code::kUsage,
                  R"(a process's "type" is {}; write "compute", "graphics" or "both")",
                  quoted_value(listed.type));
    }
    process.compute = listed.type != "graphics";
    process.graphics = listed.type != "compute";
    if (listed.memory_mib) process.memory = *listed.memory_mib * kMiB;
  }
  return {};
}

Result<std::vector<SimulatedGpu>> parse_slices(const FieldReader::Input& list,
                                               const SimulatedGpu& gpu) {
  if (!list.is_array()) return fail(Code::kUsage, "\"mig\" must be a list");
  std::vector<SimulatedGpu> slices;
  for (const auto& json : list) {
    if (auto whole = require(json, {"uuid", "profile", "gpu_instance", "memory_mib"}); !whole)
      return pass_on(whole);
    SimulatedGpu& slice =
        slices.emplace_back(SimulatedGpu{.node = gpu.node, .lost = gpu.lost, .errors = gpu.errors});
    FieldReader read(json);
    read("profile", slice.name);
    read("gpu_instance", slice.gpu_instance);
    if (auto done = read_unit(read, "MIG-", slice); !done) return pass_on(done);
    slice.name = formatted("{} MIG {}", gpu.name, slice.name);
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
  read("cpus", gpu.cpus);
  read("xids", gpu.xids);
  read("errors", gpu.errors);
  read("needs_reset", gpu.needs_reset);
  gpu.memory_is_numa_node =
      gpu.name.find("GH200") != std::string::npos || gpu.name.find("GB200") != std::string::npos;
  read("memory_is_numa_node", gpu.memory_is_numa_node);
  if (auto done = read_unit(read, "GPU-", gpu); !done) return pass_on(done);
  const auto pci = normal_pci_address(gpu.pci);
  if (!pci)
    return fail(Code::kUsage, "{} is not a PCI address like 0000:17:00.0", quoted_value(gpu.pci));
  gpu.pci = *pci;
  if (!gpu.cpus.empty() && parse_cores(gpu.cpus).empty())
    return fail(Code::kUsage, R"("cpus" is {}; write it like "0-15,32-47")",
                quoted_value(gpu.cpus));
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

std::string hardware_of(const Machine& machine) {
  return machine.root + join(machine.gpus, "\n", [](const SimulatedGpu& gpu) {
           const std::string slices = join(gpu.slices.value_or(std::vector<SimulatedGpu>()), ",",
                                           [](const SimulatedGpu& one) {
                                             return formatted("{} {}", one.name, one.gpu_instance);
                                           });
           return formatted("{} {} {} {} {} {} {} {} {} {} {} {} {} {}", gpu.cpus, gpu.uuid,
                            gpu.pci, gpu.minor, gpu.memory, gpu.name, gpu.node,
                            comma_list(gpu.nvlink), gpu.pcie_switch.value_or(-1),
                            gpu.numa_node.value_or(-1), gpu.errors.minor, gpu.errors.pci,
                            gpu.memory_is_numa_node, slices);
         });
}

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
  read("fabric", machine.fabric);
  read("call_log", machine.call_log);
  read("latency_ms", machine.latency);
  if (const auto& field = read.bad_field()) return bad_value(*field);
  if (!machine.fabric.empty() && machine.fabric != "starting" && machine.fabric != "ready")
    return fail(Code::kUsage, R"("fabric" must be "starting" or "ready")");
  constexpr double kLongestCallMs = 3'600'000;
  for (const double ms : {machine.latency.processes, machine.latency.other}) {
    if (ms < 0 || ms > kLongestCallMs)
      return fail(Code::kUsage, "\"latency_ms\" must be from 0 to {:.0f}", kLongestCallMs);
  }
  if (!json.contains("gpus") || !json["gpus"].is_array()) {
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
