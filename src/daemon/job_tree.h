#pragma once

#include <vector>

#include "core/job.h"
#include "os/process.h"

namespace gl::daemon {

struct Census {
  std::vector<os::ProcessInfo> members;  ///< The processes that hold the lease.
  bool has_helpers = false;
  bool unsure = false;  ///< Processes came or went meanwhile, so finding none proves nothing.
};

/// The job's processes, by its cgroup or else by its mark. `helpers` are not members.
Census take_census(const Job& job, const Strings& helpers);

}  // namespace gl::daemon
