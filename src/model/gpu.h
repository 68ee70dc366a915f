#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace gl {

/// A character device, as the kernel numbers it.
struct DeviceNumber {
  uint32_t major = 0;
  uint32_t minor = 0;
  bool operator==(const DeviceNumber&) const = default;
};

/// The minors `first` to `last` of one major.
struct DeviceRange {
  uint32_t major = 0;
  uint32_t first = 0;
  uint32_t last = 0;

  bool operator==(const DeviceRange&) const = default;
};

constexpr int kUnknownNumber = -1;

/// Every name of one GPU. Only the UUID is stable, so state is keyed by it. Inside another
/// scheduler's job, some may be empty or kUnknownNumber.
struct GpuNames {
  int index = 0;
  std::string uuid;
  int minor = 0;
  std::string pci;
  std::string path;
  bool operator==(const GpuNames&) const = default;

  /// AMD's GPUs are opened by their render nodes.
  [[nodiscard]] bool is_amd() const { return path.find("/renderD") != std::string::npos; }
};

struct GpuProcess {
  int pid = 0;
  std::optional<Bytes> memory;
  bool compute = true;    ///< It is in the driver's compute list.
  bool graphics = false;  ///< It is in the graphics list. Desktop programs are in both.
  bool blocks = true;     ///< The daemon's verdict: it keeps jobs off the GPU.
  bool operator==(const GpuProcess&) const = default;
};

enum class GpuState { kFree, kLeased, kOutside, kDrained, kFailed, kUnknown };

constexpr auto names_of(GpuState /*unused*/) {
  return std::to_array<std::string_view>(
      {"free", "leased", "outside", "drained", "failed", "unknown"});
}

constexpr size_t kMostGpus = 256;

/// What two GPUs have in common, from the best connection to the worst.
enum class Link { kNvlink, kSwitch, kSwitches, kHostBridge, kNumaNode, kSystem };

/// How `Gpu::links` spells a link.
constexpr char link_digit(Link link) { return static_cast<char>('0' + static_cast<int>(link)); }

/// What the driver says of one GPU, or of one MIG slice, which has its GPU's index and minor.
struct Gpu {
  GpuNames names;
  std::string model;
  std::string mig;     ///< A slice's profile, like "1g.10gb".
  std::string parent;  ///< The UUID of a slice's GPU.
  bool amd = false;
  std::optional<Bytes> memory_total;
  std::optional<Bytes> memory_used;
  std::optional<int> utilization;
  std::vector<GpuProcess> processes;
  std::vector<DeviceNumber> devices;  ///< What a fence opens to the jobs that hold the GPU.
  /// The device numbers of all GPUs of its kind, listed or not. A fence closes these.
  std::vector<DeviceRange> family;
  std::vector<std::string> lockable;  ///< The files that the lock closes.
  bool has_file = false;              ///< Whether `names.path` exists where the daemon runs.
  std::string fault;                  ///< Why the GPU cannot be used; empty if it can.
  std::string remedy;                 ///< What an admin can do about that, if not a reset.
  bool lost = false;                  ///< The fault is the GPU's, not that of one query.
  std::string fabric_fault;           ///< Why Fabric Manager has not made it ready for CUDA.
  bool caches_pages = false;  ///< Its memory is a NUMA node, where the kernel keeps file pages.
  std::string near_cores;     ///< Like "0-15"; empty if that is not known.
  std::string links;          ///< For each GPU by index, the digit of its Link to this one.

  // The daemon's verdicts, which depend on its configuration.
  bool excluded = false;    ///< An admin has left it out of the pool.
  bool undersized = false;  ///< It is a display GPU beside much larger ones.
  bool short_only = false;  ///< An admin keeps it for jobs with a short time limit.
  Bytes background = 0;     ///< In use by programs that do not block it.
  /// Programs that do not block the GPU have just taken memory that the first waiter needs.
  /// `background` keeps its earlier value, and nothing starts on the GPU meanwhile.
  bool squeezed = false;

  bool operator==(const Gpu&) const = default;

  [[nodiscard]] const std::string& physical_uuid() const {
    return parent.empty() ? names.uuid : parent;
  }
  /// The memory in use that no listed process explains. The driver leaves out the processes of
  /// other pid namespaces and those that it is tearing down, but not their memory.
  [[nodiscard]] Bytes unlisted_memory() const {
    Bytes unlisted = caches_pages ? 0 : memory_used.value_or(0);
    for (const GpuProcess& process : processes)
      unlisted -= std::min(unlisted, process.memory.value_or(unlisted));
    return unlisted;
  }
  /// The most that a job could allocate; nothing if the GPU does not tell its size.
  [[nodiscard]] std::optional<Bytes> memory_available() const {
    if (!memory_total) return std::nullopt;
    return *memory_total - std::min(*memory_total, background);
  }
  [[nodiscard]] Link link_to(const Gpu& other) const {
    const auto index = static_cast<size_t>(other.names.index);
    return index < links.size() ? static_cast<Link>(links[index] - '0') : Link::kSystem;
  }
};

/// An error that the driver has reported.
struct Xid {
  std::string uuid;
  int number = 0;
  std::optional<bool> needs_reset;  ///< The driver's own verdict, if it gives one.
};

/// One look at the whole machine, or at one GPU.
struct Reading {
  std::vector<Gpu> gpus;
  std::vector<Xid> xids;  ///< Since the last reading.
  bool whole = true;      ///< Otherwise `gpus` has only the one that was asked for.
};

}  // namespace gl
