#pragma once

// What the daemon tells the supervisor of a job.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "protocol/replies.h"
#include "protocol/requests.h"

namespace gl::protocol {

struct Queued {
  static constexpr const char* kName = "queued";
  JobId job = 0;
  int place = 0;
  std::string reason;
  bool simulated = false;
  std::vector<DeviceFile> files;
  Expectation expected;
};

struct Granted {
  static constexpr const char* kName = "granted";
  JobId job = 0;
  std::vector<GpuNames> gpus;
  int port = 0;
  uint64_t mark = 0;
  bool fenced = false;
  bool simulated = false;
  bool indices_in_doubt = false;      ///< With no fence, CUDA may number the GPUs otherwise.
  std::vector<DeviceFile> files;      ///< Of the GPUs that our fence leaves open.
  std::optional<int> share_permille;  ///< Of a sharing job: how much of each GPU it has booked.
  bool amd = false;
  std::optional<Duration> deadline;  ///< When its time limit ends, or that of a job around it.
  int cpus = 0;                      ///< How many it has booked.
  std::string cores;  ///< The processors that the job is to run on, booked or not; empty for any.
};

/// The grant of a background job, with all that its supervisor needs.
struct Launch {
  static constexpr const char* kName = "launch";
  Granted grant;
  Script script;
  SubmitEnvironment submitter;
  JobId sweep = 0;
  Task task;
  int attempt = 1;
  std::string output_path;
  Bytes log_cap = 0;
  std::optional<Duration> preempt_grace;  ///< Of a preemptible job.
  bool has_dependencies = false;
  std::string errors_path;  ///< If errors have a file of their own.
};

/// The daemon is not allowed to signal the job's processes, and asks the supervisor to.
struct SignalTree {
  static constexpr const char* kName = "signal";
  int signal = 0;
  Strings helpers;
  Strings launchers;
};

/// The exit status is stored, and what the command left behind is being stopped.
struct StoppingLeftovers {
  static constexpr const char* kName = "stopping";
  Strings processes;
};

/// The job does something that it may be stopped for.
struct Warned {
  static constexpr const char* kName = "warning";
  std::string text;
};

/// Why a background job is being stopped, for its log.
struct StopReason {
  static constexpr const char* kName = "stop_reason";
  std::string reason;
};

/// The supervisor has nothing more to do.
struct Done {
  static constexpr const char* kName = "done";
  JobState outcome = JobState::kSucceeded;
  std::string reason;
  Strings leftovers;                      ///< Names of the processes that keep the lease.
  std::optional<Duration> leftover_time;  ///< They are stopped if they use no GPU for this long.
};

using Event = std::variant<Queued, Granted, Launch, SignalTree, StoppingLeftovers, Warned,
                           UnstoredStop, StopReason, Done>;

}  // namespace gl::protocol
