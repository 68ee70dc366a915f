#pragma once

#include "daemon/scheduling/wait_explainer.h"
#include "protocol/spans.h"

namespace gl::daemon {

/// The forecast of the machine's queue as spans on each GPU, and when GPUs are next free in it. The
/// spans have no users' names yet.
protocol::Plan plan_of(const WaitExplainer& explainer, const JobTable& table, Duration now);

}  // namespace gl::daemon
