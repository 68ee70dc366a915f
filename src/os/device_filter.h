#pragma once

#include <span>

#include "base/error.h"
#include "model/gpu.h"
#include "os/cgroup.h"
#include "os/fd.h"

namespace gl::os {

/// A BPF program that makes opening some character devices fail with EPERM. Once attached it
/// belongs to the cgroup, and stays in force when the daemon is gone.
class DeviceFilter {
 public:
  /// Of the devices in `guarded`, only the `allowed` can be opened.
  static Result<DeviceFilter> create(std::span<const DeviceRange> guarded,
                                     std::span<const DeviceNumber> allowed);

  /// Filters above and below the cgroup apply too.
  [[nodiscard]] Result<> attach(const Cgroup& cgroup) const;

 private:
  explicit DeviceFilter(Fd program) : program_(std::move(program)) {}
  Fd program_;
};

enum class FilterScope { kOwn, kWithInherited };

Result<size_t> count_device_filters(const Cgroup& cgroup, FilterScope scope);

}  // namespace gl::os
