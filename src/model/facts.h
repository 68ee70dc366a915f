// What the daemon stores of things other than jobs. Each is kept as JSON under its topic and a
// subject, and is never renamed.
#pragma once

#include <string>
#include <vector>

#include "model/job.h"

namespace gl {

/// A GPU stays out of service until an admin resumes it. The subject is its UUID.
struct Outage {
  static constexpr const char* kTopic = "outage";
  GpuState state = GpuState::kDrained;  ///< Or kFailed.
  std::string reason;
};

/// A time that a GPU was out of service. The subject is its beginning and the GPU's UUID.
struct Downtime {
  static constexpr const char* kTopic = "downtime";
  std::string gpu;
  Outage outage;
  Duration from{};
  std::optional<Duration> to;
};

/// The groups that the kernel gave with a user's latest request for GPUs.
struct UserGroups {
  static constexpr const char* kTopic = "groups";
  UserId uid = 0;
  std::vector<uint32_t> groups;
};

/// The recent GPU time of a user's agent, as it had decayed by a moment.
struct GpuTime {
  static constexpr const char* kTopic = "gpu_time";
  UserId uid = 0;
  std::string agent;
  double gpu_ms = 0;
  Duration at{};
};

/// How long the latest jobs ran: those of one sweep, one user's similar jobs, or the whole
/// machine's.
struct RunLengths {
  static constexpr const char* kTopic = "run_lengths";
  int level = 0;
  uint64_t key = 0;
  std::vector<Duration> lengths;
};

/// Who may open a file. It is stored as it was before the lock, and the subject is its path.
struct FileAccess {
  static constexpr const char* kTopic = "unlocked";
  UserId owner = 0;
  uint32_t group = 0;
  std::string acl;  ///< With numbers for names. It has the mode in it.

  bool operator==(const FileAccess&) const = default;
};

/// The waiter that has been promised a start.
struct Promise {
  static constexpr const char* kTopic = "promise";
  static constexpr const char* kSubject = "job";
  JobId job = 0;
};

/// How far the running jobs' GPU time has been counted, on the steady clock.
struct MeterReading {
  static constexpr const char* kTopic = "meter";
  static constexpr const char* kSubject = "until";
  Duration until{};
};

/// The machine has restarted, and the stored jobs have not yet been told.
struct Reboot {
  static constexpr const char* kTopic = "reboot";
  static constexpr const char* kSubject = "pending";
};

/// How a job's row holds its external tasks.
struct ExternalTasks {
  std::vector<ExternalTask> tasks;
};

}  // namespace gl
