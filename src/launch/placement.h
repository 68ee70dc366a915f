#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/job.h"

namespace gl::launch {

/// What a job is told about itself.
struct Placement {
  JobId job = 0;
  int port = 0;
  std::vector<GpuNames> gpus;  ///< In lease order.
  bool simulated = false;
  std::optional<Task> task;     ///< Set for a background job, which alone has %{task.…}.
  bool may_lack_names = false;  ///< Its GPUs are another scheduler's.
  uint64_t mark = 0;
  std::optional<int> share_permille;  ///< Of a sharing job: how much of each GPU it has booked.
};

/// "local", "index", "uuid", "minor", "pci" and "path".
const Strings& gpu_name_kinds();

constexpr std::string_view kUnknownName = "unknown";

/// Each GPU under one kind of name; nothing if there is no such kind.
std::optional<Strings> gpu_names_as(std::string_view kind, const std::vector<GpuNames>& gpus);

// The range of %{job.port}: below the kernel's ephemeral ports, and below torch's default of 29500.
constexpr int kFirstPort = 20000;
constexpr int kPortCount = 9000;

/// Names the job of another scheduler's that this process is in; empty if there is none.
std::string host_job();
constexpr const char* kHostJobVariable = "GPU_LEASE_HOST_JOB";

/// The GPU_LEASE_* variables that describe a job, as NAME=VALUE, or NAME for one to remove.
Strings placement_variables(const Placement& placement);

/// The reverse, from this process's environment. Nothing outside a job.
Result<std::optional<Placement>> own_placement();

}  // namespace gl::launch
