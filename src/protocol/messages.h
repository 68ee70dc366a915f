#pragma once

// The messages of the daemon's socket. docs/protocol.md describes them for other clients.

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/context.h"
#include "model/job.h"
#include "model/tally.h"
#include "protocol/views.h"

namespace gl::protocol {

constexpr int kVersion = 1;
constexpr const char* kMachineSocket = "/var/run/gpu-lease.sock";
constexpr const char* kMachineConfig = "/etc/gpu-lease/config.toml";

constexpr bool is_machine_socket(std::string_view path) {
  return path == kMachineSocket || path == "/run/gpu-lease.sock";
}

constexpr size_t kLongestRequest = size_t{2} << 20U;
constexpr size_t kLongestName = 256;

// ---- From a client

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
  uint64_t mark =
      0;  ///< The client then marks the processes, as only their owner is sure to be allowed.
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

/// The first word of a background job's supervisor, on the connection that it was started with.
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
  bool in_place =
      false;  ///< The caller is in another scheduler's job, and must stay in its cgroup.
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
                 UpdateRequest, EnterRequest, RerunFailedRequest, RequeueRequest, SignalRequest>;

// ---- Replies

struct LeaseReply {
  std::string lease;
  std::vector<int> ids;
};

struct LeaseTable {
  std::map<std::string, std::string> leases;
};

/// A GPU as a client needs it to tell whether it can open it.
struct DeviceFile {
  int index = 0;
  std::string path;     ///< Empty if the GPU has no file.
  bool locked = false;  ///< Its mode keeps out all but its holders.
};

struct MachineReply {
  int version = kVersion;
  std::string release;
  bool simulated = false;
  std::optional<std::string> simulation;  ///< The value of --simulate.
  std::vector<GpuNames> gpus;
  std::vector<DeviceFile> files;
  // The time limits of `submit`, unless a user has their own.
  std::optional<Duration> usual_time;
  std::optional<Duration> most_time;
};

struct SubmitReply {
  JobId id = 0;
  int tasks = 0;
  std::optional<JobId> first_task;
  bool existing = false;  ///< The key named an earlier job.
  bool interactive = false;
  bool fence = false;
  bool simulated = false;
  std::optional<Duration> time_limit;
  Strings warnings;
  Strings notes;       ///< What its owner should know of a booking, or of a job in one.
  bool waits = false;  ///< It cannot start at once.
  std::string reason;
  Expectation expected;
};

struct RerunFailedReply {
  JobId id = 0;
  std::vector<JobId> rerun;    ///< The job itself, or those of its tasks that run again.
  std::vector<JobId> revived;  ///< The jobs and sweeps that its failure had cancelled.
  Strings warnings;
};

enum class Level { kOk, kNote, kWarning, kFailure };
constexpr auto names_of(Level /*unused*/) {
  return std::to_array<std::string_view>({"ok", "note", "warning", "failure"});
}

struct Finding {
  std::string check;
  Level level = Level::kOk;
  std::string text;
  std::optional<std::string> fix;
};

struct Findings {
  std::vector<Finding> findings;
};

/// It has the fields of its grouping alone.
struct UsageRow {
  std::optional<std::string> user;
  std::optional<std::string> agent;
  std::optional<int> gpu;
  std::optional<std::string> uuid;
  std::optional<Duration> at;
  double held_h = 0;
  double busy_h = 0;
  int64_t jobs = 0;
  int64_t failures = 0;
  std::optional<Duration> mean_wait;
};

struct UsageReport {
  Duration since{};
  Grouping by = Grouping::kUser;
  bool simulated = false;
  std::vector<UsageRow> rows;
};

// ---- Events for those who watch

struct GpusEvent {
  std::string_view event = "gpus";
  std::vector<GpuView> gpus;
  Freshness freshness;
};

constexpr std::string_view kMissedEvent = R"({"ok":true,"event":"missed"})";

struct JobEvent {
  std::string event = "job";
  JobView job;
};

/// What an admin's request did.
struct Remarks {
  Strings remarks;
};

struct History {
  std::vector<JobView> jobs;
};

/// What --json prints for `wait` and `rerun`: an entry for each job that could be had.
template <typename Entry>
struct JobsReport {
  std::vector<Entry> jobs;
  std::optional<Error> error;
};

struct ChannelResult {
  std::string channel;
  std::optional<std::string> error;
};

struct NotifyTestReply {
  std::vector<ChannelResult> channels;
};

/// What came of a request for one of several jobs.
struct JobOutcome {
  JobId id = 0;
  std::optional<JobState> state;
  std::optional<Duration> time_limit;
  std::optional<Error> error;
};

struct Outcomes {
  std::vector<JobOutcome> jobs;
  Freshness freshness;
  Strings warnings;
  Strings notes;
};

/// What --json prints for a command on several jobs. Like any failed command's, it has an `error`
/// if any job had one.
struct OutcomesReport {
  Outcomes reply;
  std::optional<Error> error;
};

// ---- Events for a supervisor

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
  std::string cores;  ///< Those, or else the ones that it is to keep to; empty for any.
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
