#pragma once

#include <map>
#include <vector>

#include "core/gpu.h"
#include "core/text.h"
#include "gpu/nvml_library.h"

namespace gl {

/// Reads the machine's cards through NVML. Any call may block for ever, so only the probe uses it.
class NvidiaReader {
 public:
  explicit NvidiaReader(const nvml::Library& library) : nvml_(library) {}

  /// The cards that this process may use, in PCI order. Without `with_utilization`, a card keeps
  /// its last figure.
  Result<std::vector<Gpu>> read(bool with_utilization);

 private:
  void add_links(const std::vector<unsigned>& slots, std::vector<Gpu>& gpus);
  nvml::Status identify(nvml::Device device, Gpu& gpu) const;
  void find_device_files(nvml::Device device, Gpu& gpu) const;
  void read_memory(nvml::Device device, Gpu& gpu) const;
  nvml::Status read_processes(nvml::Device device, bool compute, Gpu& gpu) const;
  nvml::Status read_card(unsigned slot, bool with_utilization, Gpu& gpu) const;

  nvml::Library nvml_;
  Strings links_;
  std::string linked_cards_;       ///< Those that `links_` is of: it takes a call for each pair.
  std::map<unsigned, Gpu> slots_;  ///< A lost card no longer tells its names, so they are kept.
};

}  // namespace gl
