#include "model/gpu_ids.h"

#include "base/text.h"

namespace gl {

std::optional<std::string> normal_pci_address(std::string_view text) {
  const Strings parts = split(text, ":.");
  if (parts.size() < 3 || parts.size() > 4 || text.find(':') == std::string_view::npos) return {};
  std::vector<uint32_t> numbers(4 - parts.size(), 0);
  for (const std::string& part : parts) {
    const auto number = to_integer<uint32_t>(part, 16);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  if (numbers[1] > 0xff || numbers[2] > 0x1f || numbers[3] > 7) return std::nullopt;
  return formatted("{:04x}:{:02x}:{:02x}.{}", numbers[0], numbers[1], numbers[2], numbers[3]);
}

Result<size_t> find_gpu(std::string_view id, std::span<const GpuNames> gpus) {
  const auto index = to_integer<int64_t>(id);
  const auto pci = normal_pci_address(id);
  const std::string uuid = lower(id);
  if (!index && !pci && !uuid.starts_with("gpu-") && !uuid.starts_with("mig-")) {
    return fail(Code::kUsage,
                "{} names no GPU; give an index (0), a UUID (GPU-...) or a PCI address",
                quoted_value(id));
  }
  std::vector<size_t> matches;
  for (size_t i = 0; i < gpus.size(); ++i) {
    const std::string own_uuid = lower(gpus[i].uuid);
    if (own_uuid == uuid) return i;
    if (index == gpus[i].index || pci == gpus[i].pci || own_uuid.starts_with(uuid)) {
      matches.push_back(i);
    }
  }
  if (matches.size() == 1) return matches.front();
  if (matches.size() > 1 && (index || pci)) {
    return fail(Code::kUsage, "GPU {} is split into {} parts; give the UUID of one, or use --mig",
                id, matches.size());
  }
  if (matches.size() > 1) {
    return fail(Code::kUsage, "{} is the start of {} UUIDs; give the whole UUID", quoted_value(id),
                matches.size());
  }
  return fail(Code::kImpossible, "there is no GPU {}; choose among {}", quoted_value(id),
              join(gpus, ",", [](const GpuNames& gpu) { return std::to_string(gpu.index); }));
}

}  // namespace gl
