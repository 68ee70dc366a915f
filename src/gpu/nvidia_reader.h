#pragma once

#include <functional>
#include <map>

#include "base/text.h"
#include "gpu/mig.h"
#include "gpu/nvml_library.h"
#include "gpu/use_reader.h"
#include "model/gpu.h"

namespace gl {

/// Reads the machine's GPUs through NVML. Any call may block for ever, so only the probe uses it.
class NvidiaReader {
 public:
  explicit NvidiaReader(nvml::Library library) : nvml_(std::move(library)) {}

  /// The GPUs that this process may use, in PCI order, with a GPU in MIG mode as its slices.
  /// `on_progress` is called between the driver's answers.
  Result<std::vector<Gpu>> survey(const std::function<void()>& on_progress = [] {});

  /// One GPU of the last survey. Nothing if the machine has changed, and needs another survey.
  std::optional<Gpu> read(size_t position, Depth depth);

  /// The Xid errors since the last call, for the GPUs of the last survey.
  std::vector<Xid> take_xids();

 private:
  /// What the driver says is at one of its indices.
  struct Layout {
    nvml::Status status = nvml::kSuccess;
    std::string uuid;
    std::optional<Strings> slice_uuids;  ///< Nothing unless it is in MIG mode.

    bool operator==(const Layout&) const = default;
  };

  struct Board {
    Gpu known;  ///< A lost GPU no longer tells its names, so they are kept.
    nvml::Device device = nullptr;
    Layout layout;
    nvml::Status identified = nvml::kSuccess;
    std::vector<Slice> slices;
    std::string watched;  ///< The UUID whose events were asked for.
  };

  /// What can be leased: a GPU or a slice.
  struct Unit {
    unsigned board = 0;
    std::optional<size_t> slice;
    Gpu gpu;
    UseReader use;
    std::optional<Duration> failing_since;
  };

  Layout read_layout(unsigned index, Board& board) const;
  nvml::Status identify(Board& board) const;
  [[nodiscard]] Gpu describe_slice(const Board& board, size_t slice) const;
  Gpu read_unit(Unit& unit, Depth depth, bool with_utilization);
  void watch_events(Board& board);
  void update_links(const std::vector<Board*>& boards, const std::function<void()>& on_progress);
  [[nodiscard]] unsigned simulated_changes() const;

  nvml::Library nvml_;
  nvml::EventSet events_ = nullptr;
  unsigned count_ = 0;
  unsigned changes_ = 0;
  std::map<unsigned, Board> boards_;  ///< By the driver's index.
  std::vector<Unit> units_;
  ListTimes list_times_{};
  Strings links_;
  /// The GPUs that `links_` was read for. Reading links takes a call for each pair.
  std::string linked_gpus_;
};

}  // namespace gl
