#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/units.h"

namespace gl {

/// A character device, as the kernel numbers it.
struct DeviceNumber {
  uint32_t major = 0;
  uint32_t minor = 0;
  bool operator==(const DeviceNumber&) const = default;
};

constexpr int kUnknownNumber = -1;

/// Every name of one card. Only the UUID is stable, so state is keyed by it. Inside another
/// scheduler's job, some may be empty or kUnknownNumber.
struct GpuNames {
  int index = 0;
  std::string uuid;
  int minor = 0;
  std::string pci;
  std::string path;
  bool operator==(const GpuNames&) const = default;
};

struct GpuProcess {
  int pid = 0;
  std::optional<Bytes> memory;
  bool compute = true;  ///< False for a process that only draws.
  bool operator==(const GpuProcess&) const = default;
};

enum class GpuState { kFree, kLeased, kOutside, kDrained, kFailed, kUnknown };

constexpr auto names_of(GpuState /*unused*/) {
  return std::to_array<std::string_view>(
      {"free", "leased", "outside", "drained", "failed", "unknown"});
}

constexpr size_t kMostGpus = 256;

/// What two cards have in common, from the best connection to the worst.
enum class Link { kNvlink, kSwitch, kSwitches, kHostBridge, kNumaNode, kSystem };

/// What the driver says of one card, or of one MIG slice, which has its card's index and minor.
struct Gpu {
  GpuNames names;
  std::string model;
  std::string mig;     ///< A slice's profile, like "1g.10gb".
  std::string parent;  ///< The UUID of a slice's card.
  bool amd = false;
  std::optional<Bytes> memory_total;
  std::optional<Bytes> memory_used;
  std::optional<int> utilization;
  std::vector<GpuProcess> processes;
  std::vector<DeviceNumber> devices;  ///< What a fence denies to jobs that do not hold the card.
  std::vector<std::string> lockable;  ///< The files that the lock closes.
  bool has_file = false;              ///< Whether `names.path` exists where the daemon runs.
  std::string fault;                  ///< Why the card could not be read; empty if it could.
  bool lost = false;                  ///< The fault is the card's, not that of one query.
  std::string links;  ///< For each card by index, the digit of its Link to this one.

  bool operator==(const Gpu&) const = default;

  [[nodiscard]] const std::string& card_uuid() const {
    return parent.empty() ? names.uuid : parent;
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
};

/// One look at the whole machine.
struct Reading {
  std::vector<Gpu> gpus;
  std::vector<Xid> xids;  ///< Since the last reading.
};

}  // namespace gl
