#pragma once

#include <map>
#include <vector>

#include "core/gpu.h"
#include "core/text.h"
#include "gpu/mig.h"

namespace gl {

/// Reads the machine's cards through NVML. Any call may block for ever, so only the probe uses it.
class NvidiaReader {
 public:
  explicit NvidiaReader(nvml::Library library) : nvml_(std::move(library)) {}

  /// The cards that this process may use, in PCI order, with a card in MIG mode as its slices.
  /// Without `with_utilization`, a card keeps its last figure.
  Result<std::vector<Gpu>> read(bool with_utilization);
  /// Those since the last call, for the cards of the last reading.
  std::vector<Xid> take_xids();

 private:
  struct Slot {
    Gpu card;  ///< A lost card no longer tells its names, so they are kept.
    nvml::Device device = nullptr;
    std::string watched;  ///< The UUID whose events were asked for.
    bool split = false;
    std::vector<std::pair<Slice, Gpu>> slices;
  };

  nvml::Status read_card(unsigned index, bool with_utilization, Slot& slot);
  nvml::Status read_slices(const std::vector<Slice>& slices, Slot& slot) const;
  nvml::Status read_use(nvml::Device device, Gpu& gpu) const;
  nvml::Status identify(nvml::Device device, Gpu& gpu) const;
  void watch_events(Slot& slot);
  void find_device_files(nvml::Device device, Gpu& gpu) const;
  void read_memory(nvml::Device device, Gpu& gpu) const;
  nvml::Status read_processes(nvml::Device device, bool compute, Gpu& gpu) const;
  void update_links(const std::vector<Slot*>& slots);

  nvml::Library nvml_;
  nvml::EventSet events_ = nullptr;
  Strings links_;
  std::string linked_cards_;  ///< Those that `links_` is of: it takes a call for each pair.
  std::map<unsigned, Slot> slots_;
};

}  // namespace gl
