#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/gpu.h"
#include "model/job_request.h"
#include "model/job_status.h"

namespace gl {

/// Identifies one process until the next reboot: a pid may be reused, but not with the same start
/// time.
struct ProcessId {
  int pid = 0;
  uint64_t start_ticks = 0;
  bool operator==(const ProcessId&) const = default;
};

/// One part of another scheduler's job on this node, such as a task of a parallel job.
struct ExternalTask {
  uint32_t group = 0;  ///< May open the GPUs,
  ProcessId keeper;    ///< for as long as this process lives
  std::string folder;  ///< or, if there is none, as this folder exists.
  bool operator==(const ExternalTask&) const = default;
};

/// What a job's processes take of the machine. Processors are counted in thousandths.
struct HostUsage {
  std::optional<Duration> cpu_time;
  std::optional<int> peak_cpu;
  std::optional<Bytes> peak_ram;
  // These are of the latest reading, and are not stored.
  std::optional<int> cpu;
  std::optional<Bytes> ram;
  bool operator==(const HostUsage&) const = default;
};

/// What a job's GPUs did while it ran, from a reading each second.
struct Usage {
  std::optional<Bytes> peak_memory;  ///< On any one GPU.
  int64_t utilization_sum = 0;
  int64_t samples = 0;
  bool operator==(const Usage&) const = default;
};

/// What follows the end of an attempt.
enum class Sequel {
  kRetry,    ///< Another attempt, if this one was preempted or --retries or --requeue allow one.
  kEnd,      ///< No further attempt: the job was cancelled, even if it was already failing.
  kRequeue,  ///< The same attempt again: its command never ran, or it is a booking after a reboot.
  kRestart,  ///< Another attempt, however this one ends: somebody has asked for that.
};

/// What one attempt hands on to the next.
struct Carried {
  // How many earlier attempts were preempted, or requeued at the time limit. These use no retry.
  int preemptions = 0;
  int requeues = 0;
  /// How many attempts were restarted on request, or came before the latest `rerun --failed`. These
  /// use no retry either.
  int before_rerun = 0;
  // If the job has gone to the back of the queue: the newest job at that time, and the time of day.
  JobId behind = 0;
  std::optional<Duration> requeued_at;

  Strings booked;         ///< Of a booking: the UUIDs of the GPUs that are kept for it.
  bool was_used = false;  ///< Of a booking.

  bool operator==(const Carried&) const = default;
};

/// One try at running a job. A retry begins a new one, and the earlier one is kept in the store.
struct Attempt {
  int number = 1;
  Carried carried;
  std::optional<Duration> started_at;  ///< Since the Unix epoch, for people.
  std::vector<GpuNames> gpus;
  std::string cores;  ///< Those that it has booked, like "0-3".
  int port = 0;
  bool fenced = false;
  std::string output_path;  ///< `script.output`, filled in and absolute.
  Usage usage;
  HostUsage host_usage;

  std::optional<JobState> outcome;  ///< The state that it will end in, once that is known.
  std::optional<int> exit_code;
  std::string reason;
  Sequel sequel = Sequel::kRetry;

  bool preempted = false;
  std::optional<Duration> signalled_at;  ///< When it was last warned or preempted.
  bool warned = false;                   ///< It has had the signal of --warn.
  bool limit_notified = false;           ///< Its owner has been told that the time limit is near.

  // The rest has meaning only during the boot in which it was written.
  std::optional<Duration> started_steady;  ///< GPU time counts from here.
  std::optional<Duration> limit_due;       ///< On the steady clock too.
  std::optional<Duration> outer_due;       ///< When the job around this one reaches its limit.
  ProcessId supervisor;
  bool is_supervised = false;  ///< The daemon is following that process. This is not stored.
  ProcessId process;
  /// During a stop: the programs that have had the signal. The other processes get it after them.
  std::vector<ProcessId> awaited;
  std::string cgroup;  ///< Its folder; empty if it has none.
  uint64_t mark = 0;
  std::vector<ExternalTask> external_tasks;

  bool operator==(const Attempt&) const = default;
};

/// The reason of a command that failed, if no more is known.
inline std::string plain_exit_reason(int status) {
  return "the command exited with status " + std::to_string(status);
}

/// What is kept of an attempt that was followed by another.
struct PastAttempt {
  int number = 1;
  JobState state = JobState::kFailed;
  std::optional<int> exit_code;
  std::string reason;
  std::vector<GpuNames> gpus;
  Duration started_at{};
  Duration ended_at{};
};

}  // namespace gl
