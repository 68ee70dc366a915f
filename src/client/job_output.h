// A client reads a job's output itself, so that the kernel decides who may.
#pragma once

#include "client/endpoint.h"
#include "os/fd.h"
#include "protocol/views.h"

namespace gl::cli {

/// Opens a job's log or --output file. Its owner chose that path, so for anyone else, root above
/// all, it must be a plain file of the owner's.
Result<os::Fd> open_job_output(const protocol::JobView& job, const std::string& path);

/// Up to this many bytes from its end.
Result<std::string> read_output_tail(const protocol::JobView& job,
                                     const std::optional<std::string>& path, size_t bytes);

/// Adds what shows why it failed: the end of its errors, or for a sweep the tasks that failed.
void add_failure(const EndpointOptions& endpoint, protocol::JobView& job);

}  // namespace gl::cli
