#pragma once

// What a job's client is told when the job starts.

#include <vector>

#include "daemon/config.h"
#include "daemon/monitor.h"
#include "protocol/messages.h"

namespace gl::daemon {

std::vector<protocol::DeviceFile> device_files(const Monitor& monitor, const Config& config);

protocol::Granted grant_for(const Job& job, const Monitor& monitor, const Config& config);
protocol::Launch launch_for(const Job& job, const Context& context, const Monitor& monitor,
                            const Config& config);

/// The job's --output file with its placeholders filled, as an absolute path; empty if it has none.
Result<std::string> output_path_of(const Job& job);

}  // namespace gl::daemon
