#pragma once

// What a job's client is told when the job starts and ends.

#include <vector>

#include "daemon/host/gpus.h"
#include "daemon/jobs/job_table.h"
#include "daemon/runtime/config.h"
#include "protocol/messages.h"

namespace gl::daemon {

std::vector<protocol::DeviceFile> device_files(const Gpus& machine, const Config& config);

protocol::Granted grant_for(const Job& job, const Gpus& machine, const Config& config);
/// The time of day at which its time limit ends, or that of a job around it.
std::optional<Duration> deadline_of(const Job& job, const JobTable& table, const Moment& now);
protocol::Launch launch_for(const Job& job, protocol::Granted grant, const Context& context,
                            const Config& config);

/// What a supervisor is told when there is nothing more for it to do.
protocol::Done done_event(const Job& job);

/// How long the job's leftover processes may go without using a GPU; nothing if there is no limit.
std::optional<Duration> leftover_time(const Job& job, const Config& config);

/// The job's --output file with its placeholders filled, as an absolute path; empty if it has none.
Result<std::string> output_path_of(const Job& job);

}  // namespace gl::daemon
