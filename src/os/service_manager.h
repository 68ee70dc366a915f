#pragma once

#include "base/error.h"

namespace gl::os {

/// Whether systemd has started this process, and waits to hear that it is ready.
bool is_service();
void notify_ready();

/// Moves this process into a cgroup below its own, as controllers cannot be enabled for the
/// children of a cgroup that has processes.
Result<> step_into_leaf_cgroup();

}  // namespace gl::os
