// The processors and the memory of the machine itself.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace gl {

/// What a job books, or what there is to book. A job books none of what it has not asked for.
struct HostAmount {
  int cpus = 0;
  Bytes ram = 0;

  bool operator==(const HostAmount&) const = default;
  [[nodiscard]] bool empty() const { return cpus == 0 && ram == 0; }
  [[nodiscard]] bool covers(const HostAmount& wanted) const {
    return wanted.cpus <= cpus && wanted.ram <= ram;
  }
  /// Whether the two compete: both include processors, or both include memory.
  [[nodiscard]] bool meets(const HostAmount& other) const {
    return (cpus > 0 && other.cpus > 0) || (ram > 0 && other.ram > 0);
  }
  HostAmount operator+(const HostAmount& more) const { return {cpus + more.cpus, ram + more.ram}; }
  /// Never below zero.
  HostAmount operator-(const HostAmount& less) const {
    return {cpus - std::min(cpus, less.cpus), ram - std::min(ram, less.ram)};
  }
};

/// "8 processors and 64 GB of host memory", or the one that is not zero.
std::string describe(const HostAmount& amount);
/// "64 GB", "512 MB".
std::string format_ram(Bytes size);

/// Processors, by the kernel's numbers. Each hardware thread is one.
using Cores = std::vector<int>;
constexpr int kMostCores = 8192;

/// Reads the kernel's notation, as in "0-15,32-47". Gives none if the text is not in it.
Cores parse_cores(std::string_view text);
std::string format_cores(Cores cores);

struct HostResources {
  Cores cores;  ///< The threads of one core stand together.
  Bytes ram = 0;

  [[nodiscard]] HostAmount amount() const { return {static_cast<int>(cores.size()), ram}; }
};

}  // namespace gl
