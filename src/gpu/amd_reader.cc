#include "gpu/amd_reader.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <map>
#include <set>

#include "os/files.h"

namespace gl {
namespace {

constexpr uint32_t kDrmMajor = 226;
constexpr uint64_t kPcieLink = 2;
constexpr uint64_t kXgmiLink = 11;

/// A key that is missing reads as 0.
using Properties = std::map<std::string, uint64_t>;

Properties read_properties(const std::string& folder) {
  Properties properties;
  for (const std::string& line : split(os::read_file(folder + "/properties").value_or(""), "\n")) {
    const Strings words = split(line, " ");
    if (words.size() == 2) properties[words[0]] = to_integer<uint64_t>(words[1]).value_or(0);
  }
  return properties;
}

std::string read_line(const std::string& path) {
  return std::string(trim(os::read_file(path).value_or("")));
}
std::optional<uint64_t> read_number(const std::string& path) {
  return to_integer<uint64_t>(read_line(path));
}

struct Node {
  uint64_t number = 0;
  std::string folder;
  Properties properties;
  std::set<uint64_t> xgmi_peers;
  std::optional<uint64_t> cpu;
};

std::vector<Node> read_nodes(const std::string& folder) {
  std::vector<Node> nodes;
  for (const std::string& name : os::list_folder(folder)) {
    Node node{to_integer<uint64_t>(name).value_or(0), formatted("{}/{}", folder, name)};
    node.properties = read_properties(node.folder);
    // A processor has no SIMD units, and a GPU behind someone else's fence no readable properties.
    if (node.properties["simd_count"] == 0) continue;
    for (const std::string& link_name : os::list_folder(node.folder + "/io_links")) {
      Properties link = read_properties(formatted("{}/io_links/{}", node.folder, link_name));
      if (link["type"] == kXgmiLink) node.xgmi_peers.insert(link["node_to"]);
      if (link["type"] == kPcieLink) node.cpu = link["node_to"];
    }
    nodes.push_back(std::move(node));
  }
  std::sort(nodes.begin(), nodes.end(),
            [](const Node& a, const Node& b) { return a.number < b.number; });
  return nodes;
}

void add_processes(const std::string& root, const AmdReader::Files& node, Gpu& gpu) {
  const std::string folder = root + "/sys/class/kfd/kfd/proc";
  const std::string id = read_line(node.folder + "/gpu_id");
  for (const std::string& name : os::list_folder(folder)) {
    // The file is there for each GPU that the process could reach.
    const auto used = read_number(formatted("{}/{}/vram_{}", folder, name, id));
    if (const auto pid = to_integer<int>(name); pid && used > 0U)
      gpu.processes.push_back({*pid, used});
  }
}

void add_memory(const AmdReader::Files& node, Gpu& gpu) {
  const std::string& pci_folder = node.pci_folder;
  // The figures of the PCI device are those of all its partitions.
  if (!node.partition) {
    gpu.memory_total = read_number(pci_folder + "/mem_info_vram_total");
    gpu.memory_used = read_number(pci_folder + "/mem_info_vram_used");
    if (const auto busy = read_number(pci_folder + "/gpu_busy_percent")) gpu.utilization = *busy;
  }
  if (const Bytes bank = read_properties(node.folder + "/mem_banks/0")["size_in_bytes"];
      bank > 0 && !gpu.memory_total)
    gpu.memory_total = bank;
  if (gpu.memory_used) return;
  gpu.memory_used = 0;
  for (const GpuProcess& process : gpu.processes) *gpu.memory_used += process.memory.value_or(0);
}

/// Every render node but those of other makers' GPUs, such as the one in the processor.
std::vector<DeviceRange> render_family(const std::string& root, uint32_t major_number) {
  constexpr uint32_t kFirstRenderMinor = 128;
  constexpr uint32_t kLastMinor = (1U << 20U) - 1;
  constexpr std::string_view kPrefix = "renderD";
  const std::string folder = root + "/sys/class/drm";
  std::set<uint32_t> foreign{kLastMinor + 1};
  for (const std::string& name : os::list_folder(folder)) {
    if (!name.starts_with(kPrefix)) continue;
    const std::string vendor = read_line(formatted("{}/{}/device/vendor", folder, name));
    const auto number = to_integer<uint32_t>(name.substr(kPrefix.size()));
    if (number && !vendor.empty() && vendor != "0x1002") foreign.insert(*number);
  }
  std::vector<DeviceRange> family;
  uint32_t first = kFirstRenderMinor;
  for (const uint32_t gap : foreign) {
    if (gap > first) family.push_back({major_number, first, gap - 1});
    first = gap + 1;
  }
  return family;
}

void add_render_node(const std::string& root, Gpu& gpu) {
  gpu.names.path = formatted("{}/dev/dri/renderD{}", root, gpu.names.minor);
  struct stat file {};
  gpu.has_file = ::stat(gpu.names.path.c_str(), &file) == 0;
  if (gpu.has_file && S_ISCHR(file.st_mode)) {
    gpu.devices.push_back({major(file.st_rdev), minor(file.st_rdev)});
  } else if (root.empty()) {
    gpu.devices.push_back({kDrmMajor, static_cast<uint32_t>(gpu.names.minor)});
  }
  if (!gpu.devices.empty()) gpu.family = render_family(root, gpu.devices.front().major);
}

std::string model_of(const std::string& pci_folder, Node& node) {
  if (std::string product = read_line(pci_folder + "/product_name"); !product.empty())
    return product;
  const uint64_t target = node.properties["gfx_target_version"];
  return target == 0
             ? "AMD GPU"
             : formatted("AMD gfx{}{:x}{:x}", target / 10000, target / 100 % 100, target % 100);
}

}  // namespace

Gpu AmdReader::read(size_t position) const {
  auto [files, gpu] = gpus_.at(position);
  add_processes(root_, files, gpu);
  add_memory(files, gpu);
  return gpu;
}

std::vector<Gpu> AmdReader::survey() {
  gpus_.clear();
  std::vector<Node> nodes = read_nodes(root_ + "/sys/class/kfd/kfd/topology/nodes");
  std::map<uint64_t, int> with_id;
  for (Node& node : nodes) ++with_id[node.properties["unique_id"]];

  std::vector<Gpu> gpus;
  for (Node& node : nodes) {
    const uint64_t location = node.properties["location_id"];
    const uint64_t id = node.properties["unique_id"];
    const bool partition = id != 0 && with_id[id] > 1;
    Gpu gpu{.amd = true};
    gpu.names = {.index = static_cast<int>(gpus.size()),
                 .uuid = formatted("GPU-{:016x}", id),
                 .minor = static_cast<int>(node.properties["drm_render_minor"]),
                 .pci = formatted("{:04x}:{:02x}:{:02x}.{}", node.properties["domain"],
                                  location >> 8U, location >> 3U & 0x1fU, location & 7U)};
    // State is keyed by UUID, and some GPUs have none, or that of their sibling partitions.
    if (id == 0 || partition) gpu.names.uuid += "-" + join(split(gpu.names.pci, ":."), "-");
    const std::string pci_folder = formatted("{}/sys/bus/pci/devices/{}", root_, gpu.names.pci);
    gpu.model = model_of(pci_folder, node);
    gpu.near_cores = read_line(pci_folder + "/local_cpulist");
    add_render_node(root_, gpu);
    for (const Node& other : nodes) {
      const Link link = node.xgmi_peers.contains(other.number) ? Link::kNvlink
                        : node.cpu && node.cpu == other.cpu    ? Link::kNumaNode
                                                               : Link::kSystem;
      gpu.links += link_digit(link);
    }
    gpus_.emplace_back(Files{node.folder, pci_folder, partition}, std::move(gpu));
    gpus.push_back(read(gpus.size()));
  }
  return gpus;
}

}  // namespace gl
