#pragma once

#include <sys/statvfs.h>

#include <algorithm>
#include <optional>

#include "base/units.h"
#include "os/fd.h"

namespace gl::os {

struct DiskSpace {
  Bytes free = 0;
  Bytes reserve = 0;  ///< What logs leave free for the database.
};

/// Of the file system that the file is on.
inline std::optional<DiskSpace> disk_space(const Fd& file) {
  struct statvfs disk {};
  if (::fstatvfs(file.get(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return DiskSpace{disk.f_bavail * disk.f_frsize,
                   std::min<Bytes>(kGiB, disk.f_blocks * disk.f_frsize / 20)};
}

}  // namespace gl::os
