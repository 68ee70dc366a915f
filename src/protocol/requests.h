#pragma once

// What a client or a supervisor sends to the daemon.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/context.h"
#include "model/job.h"
#include "model/tally.h"
#include "protocol/views.h"

namespace gl::protocol {

constexpr size_t kLongestRequest = size_t{2} << 20U;
constexpr size_t kLongestName = 256;

/// GPUs for as long as the connection lasts.
struct LeaseRequest {
  static constexpr const char* kName = "lease";
  int count = 0;
  std::vector<int> ids;
  bool wait = false;
};

struct LeaseTableRequest {
  static constexpr const char* kName = "status";
};

struct MachineRequest {
  static constexpr const char* kName = "machine";
};

struct OverviewRequest {
  static constexpr const char* kName = "overview";
  bool table = false;              ///< The jobs as rows of text, which is much less to read.
  std::optional<int> most_queued;  ///< Only so many from the head of the queue.
  JobSelection only;
  /// A sweep stands in place of its tasks, and the caller's own jobs are the last to be left out.
  bool folded = false;
};

struct ShowRequest {
  static constexpr const char* kName = "show";
  JobId job = 0;
  bool full = false;  ///< With all that was asked for, and the earlier attempts.
};

struct KillRequest {
  static constexpr const char* kName = "kill";
  std::vector<JobId> jobs;
  bool any_user = false;
  bool mine = false;     ///< All of the caller's jobs too.
  std::string agent;     ///< Only this agent's jobs: those named, or else all of the caller's.
  std::string by_agent;  ///< Who asks, for the record.
};

/// Stops running background jobs, and queues them again under the same ids.
struct RequeueRequest {
  static constexpr const char* kName = "requeue";
  std::vector<JobId> jobs;
  bool any_user = false;
};

struct SignalRequest {
  static constexpr const char* kName = "signal";
  std::vector<JobId> jobs;
  bool any_user = false;
  int signal = 0;
  SignalTarget target = SignalTarget::kPrograms;
};

struct UpdateRequest {
  static constexpr const char* kName = "update";
  std::vector<JobId> jobs;
  bool any_user = false;
  RequestChange change;
};

/// Makes the process that asks a part of a running job. The answer is a `granted` event.
struct EnterRequest {
  static constexpr const char* kName = "enter";
  JobId job = 0;
};

struct HoldRequest {
  static constexpr const char* kName = "hold";
  std::vector<JobId> jobs;
  bool any_user = false;
  bool release = false;
};

struct ExtendRequest {
  static constexpr const char* kName = "extend";
  std::vector<JobId> jobs;
  bool any_user = false;
  Duration by{};
  bool force = false;  ///< An admin's: even if it breaks a promise.
};

struct PriorityRequest {
  static constexpr const char* kName = "priority";
  std::vector<JobId> jobs;
  bool any_user = false;
  int priority = 0;
};

/// An admin's: moves jobs to the front of the queue.
struct PromoteRequest {
  static constexpr const char* kName = "promote";
  std::vector<JobId> jobs;
  bool any_user = true;
};

struct ReloadRequest {
  static constexpr const char* kName = "reload";
};

/// An admin's: takes GPUs out of service, or puts them back. With none named, the whole machine.
struct DrainRequest {
  static constexpr const char* kName = "drain";
  Strings gpus;
  std::string reason;
  bool resume = false;
};

struct AdoptRequest {
  static constexpr const char* kName = "adopt";
  int pid = 0;
  /// The client marks the processes with this, as only their owner is sure to be allowed to.
  uint64_t mark = 0;
  std::string name;
  std::optional<Duration> time_limit;
};

/// GPUs for another scheduler's job on this node. Requests with the same owner and name share one
/// lease, and each adds a group that may open the GPUs. The answer is a `granted` event.
struct ExternalRequest {
  static constexpr const char* kName = "external";
  std::string name;
  UserId uid = 0;
  int count = 0;
  uint32_t group = 0;
  int keeper = 0;      ///< The group has the GPUs for as long as this process lives,
  std::string folder;  ///< or, if there is none, as this folder exists.
  bool release = false;
};

/// From then on the connection gets `gpus`, `job` and `missed` events.
struct EventsRequest {
  static constexpr const char* kName = "events";
};

struct UsageRequest {
  static constexpr const char* kName = "usage";
  Duration since{};
  Grouping by = Grouping::kUser;
};

/// The running jobs that match, and a page of the queued ones.
struct SearchRequest {
  static constexpr const char* kName = "search";
  std::string text;  ///< As `SearchWords` reads it.
  std::string user;
  JobId sweep = 0;  ///< Its tasks alone. Otherwise a sweep that matches stands for its tasks.
  size_t skip = 0;
  size_t limit = 50;
};

struct PlanRequest {
  static constexpr const char* kName = "plan";
};

struct PastRequest {
  static constexpr const char* kName = "past";
  Duration since{};
};

struct GpuUseRequest {
  static constexpr const char* kName = "gpu_use";
  JobId job = 0;
};

struct DoctorRequest {
  static constexpr const char* kName = "doctor";
};

struct ReserveRequest {
  static constexpr const char* kName = "reserve";
  JobRequest job;
  std::string user;  ///< An admin's: whom it is for.
};

struct CalendarRequest {
  static constexpr const char* kName = "calendar";
};

/// Answered when the job has ended, or has got as far as asked.
struct WaitRequest {
  static constexpr const char* kName = "wait";
  JobId job = 0;
  bool until_started = false;
};

struct HistoryRequest {
  static constexpr const char* kName = "history";
  std::string user;
  bool mine = false;
  std::vector<JobState> states;
  std::string name;
  JobId sweep = 0;
  std::optional<Duration> since;
  int limit = 20;
  std::string agent;
  bool folded = false;      ///< Sweeps stand in place of their tasks.
  bool submitted = false;   ///< Only background jobs and sweeps.
  std::vector<JobId> jobs;  ///< Only these. A sweep then stands for itself alone.
  /// As `SearchWords` reads it. With `folded`, a task is listed if it matches and its sweep does
  /// not.
  std::string text;
  size_t skip = 0;
};

/// What the kernel cannot tell of a submitter.
struct SubmitEnvironment {
  Strings environment;
  int umask = 022;
  std::string python;  ///< Names the Python environment that is active.
};

struct SubmitRequest {
  static constexpr const char* kName = "submit";
  JobRequest job;
  SubmitEnvironment submitter;
};

/// What `run` hands to another back end.
struct ForeignRun {
  JobRequest job;
  bool wait = false;
  std::optional<Duration> wait_timeout;
};

struct RerunRequest {
  static constexpr const char* kName = "rerun";
  JobId job = 0;
  SubmitEnvironment submitter;
  RequestChange change;
  std::string agent;  ///< If it is not that of the earlier job.
  // The new job's dependencies.
  std::vector<JobId> after;
  std::vector<JobId> after_any;
  std::vector<JobId> after_failure;
};

/// Runs a job, or the tasks of a sweep, that did not succeed again under the same ids.
struct RerunFailedRequest {
  static constexpr const char* kName = "rerun_failed";
  JobId job = 0;
  SubmitEnvironment submitter;
  RequestChange change;
};

struct NotifyTestRequest {
  static constexpr const char* kName = "notify_test";
  std::string email;
};

/// The first message of a background job's supervisor, on the connection that it was started with.
struct BeginRequest {
  static constexpr const char* kName = "begin";
  JobId job = 0;
};

/// Written by the process that will execute the command, on its parent's connection. The kernel
/// tells the daemon who wrote it.
struct RunRequest {
  static constexpr const char* kName = "run";
  JobRequest job;
  JobId inside = 0;  ///< A reservation to take the GPUs from.
  bool wait = false;
  bool updates = false;  ///< Send `queued` again whenever it would read differently.
  /// The caller is in another scheduler's job, and must stay in that job's cgroup.
  bool in_place = false;
};

/// The supervisor is back: on a new connection, or after having been suspended.
struct ResumeRequest {
  static constexpr const char* kName = "resume";
  JobId job = 0;
  bool updates = false;
  bool started = false;  ///< It has had its grant.
};

/// The supervisor gives up without having started the command.
struct WithdrawRequest {
  static constexpr const char* kName = "withdraw";
  std::string reason;
};

/// Why a background job is being stopped, when the daemon could not store that. It is an event, and
/// then a request with which the supervisor tells each later daemon.
struct UnstoredStop {
  static constexpr const char* kName = "unstored_stop";
  JobId job = 0;
  JobState outcome = JobState::kCancelled;
  std::string reason;
  bool preempted = false;
};

/// The command has ended.
struct FinishRequest {
  static constexpr const char* kName = "finish";
  JobId job = 0;
  int exit_code = 0;
  std::string reason;
  bool tree_empty = false;     ///< The supervisor, a subreaper, has no child left.
  std::optional<Duration> at;  ///< When it saw that, as the daemon may have been away.
};

using ClientMessage =
    std::variant<LeaseRequest, LeaseTableRequest, MachineRequest, OverviewRequest, ShowRequest,
                 KillRequest, RunRequest, ResumeRequest, WithdrawRequest, FinishRequest,
                 UnstoredStop, HoldRequest, ExtendRequest, WaitRequest, HistoryRequest,
                 SubmitRequest, RerunRequest, NotifyTestRequest, BeginRequest, PriorityRequest,
                 PromoteRequest, ReloadRequest, ReserveRequest, DrainRequest, AdoptRequest,
                 DoctorRequest, ExternalRequest, EventsRequest, UsageRequest, CalendarRequest,
                 UpdateRequest, EnterRequest, RerunFailedRequest, RequeueRequest, SignalRequest,
                 SearchRequest, PlanRequest, PastRequest, GpuUseRequest>;

}  // namespace gl::protocol
