#pragma once

#include "model/job.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::daemon {

/// One part of another scheduler's job on this node, such as a task of a parallel job.
struct Guest {
  uint32_t group = 0;
  ProcessId keeper;
  std::string folder;

  [[nodiscard]] bool is_here() const {
    return keeper.pid != 0 ? os::is_alive(keeper) : os::exists(folder);
  }

  [[nodiscard]] std::string encode() const {
    return formatted("{}\n{}\n{}\n{}", group, keeper.pid, keeper.start_ticks, folder);
  }
  static Guest decode(const std::string& text) {
    Strings lines = split(text, "\n");
    lines.resize(4);
    return {to_integer<uint32_t>(lines[0]).value_or(0),
            {to_integer<int>(lines[1]).value_or(0), to_integer<uint64_t>(lines[2]).value_or(0)},
            lines[3]};
  }
};

}  // namespace gl::daemon
