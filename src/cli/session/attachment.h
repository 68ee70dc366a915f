#pragma once

#include "client/endpoint.h"

namespace gl::cli {

/// Whether standard input and output are a terminal that this process may use.
bool has_terminal();

/// Joins this terminal to an interactive job's, once that has started. Returns the job's exit
/// status, or 0 after a detach. With `cancel_if_interrupted`, Ctrl-C while it waits kills the job.
Result<int> attach(const EndpointOptions& endpoint, JobId id, bool cancel_if_interrupted);

}  // namespace gl::cli
