// What a job's own record says of it. These read nothing else, so any thread may call them.
#pragma once

#include "daemon/host/job_files.h"
#include "protocol/views.h"

namespace gl::daemon {

/// As much as a row of `status` shows.
protocol::JobView outline_of(const Job& job, std::string user, bool simulated);
/// Adds the rest, except for why a queued job waits.
void add_details(const Job& job, const JobFiles& files, protocol::JobView& view);

std::optional<uint64_t> in_mib(std::optional<Bytes> size);

}  // namespace gl::daemon
