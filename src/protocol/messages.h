#pragma once

// The messages of the daemon's socket. docs/protocol.md describes them for other clients.

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/job.h"
#include "protocol/views.h"

namespace gl::protocol {

constexpr int kVersion = 1;
constexpr const char* kMachineSocket = "/var/run/gpu-lease.sock";
constexpr const char* kMachineConfig = "/etc/gpu-lease/config.toml";

constexpr size_t kLongestRequest = size_t{64} * 1024;
constexpr size_t kLongestName = 256;
constexpr size_t kLongestCommandText = 4096;

// ---- From a client

/// Cards for as long as the connection lasts.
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
};

struct ShowRequest {
  static constexpr const char* kName = "show";
  JobId job = 0;
};

struct KillRequest {
  static constexpr const char* kName = "kill";
  std::vector<JobId> jobs;
  bool any_user = false;
};

/// Written by the process that will execute the command, on its parent's connection. The kernel
/// tells the daemon who wrote it.
struct RunRequest {
  static constexpr const char* kName = "run";
  Request request;
  std::string name;
  std::string command;
  std::optional<Duration> time_limit;
  Leftovers leftovers = Leftovers::kKeepOnSuccess;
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
};

/// The supervisor gives up without having started the command.
struct WithdrawRequest {
  static constexpr const char* kName = "withdraw";
  std::string reason;
};

/// The command has ended.
struct FinishRequest {
  static constexpr const char* kName = "finish";
  JobId job = 0;
  int exit_code = 0;
  std::string reason;
  bool tree_empty = false;  ///< The supervisor, a subreaper, has no child left.
};

using ClientMessage =
    std::variant<LeaseRequest, LeaseTableRequest, MachineRequest, OverviewRequest, ShowRequest,
                 KillRequest, RunRequest, ResumeRequest, WithdrawRequest, FinishRequest>;

// ---- Replies

struct LeaseReply {
  std::string lease;
  std::vector<int> ids;
};

struct LeaseTable {
  std::map<std::string, std::string> leases;
};

/// A card as a client needs it to tell whether it can open it.
struct DeviceFile {
  int index = 0;
  std::string path;  ///< Empty if the card has no file.
};

struct MachineReply {
  int version = kVersion;
  std::string release;
  bool simulated = false;
  std::vector<GpuNames> gpus;
  std::vector<DeviceFile> files;
};

struct KillResult {
  JobId id = 0;
  std::optional<JobState> state;
  std::optional<Error> error;
};

struct KillReply {
  std::vector<KillResult> jobs;
  Freshness freshness;
};

/// What `kill --json` prints. Like any failed command's, it has an `error` if any job had one.
struct KillReport {
  KillReply reply;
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
};

struct Granted {
  static constexpr const char* kName = "granted";
  JobId job = 0;
  std::vector<GpuNames> gpus;
  int port = 0;
  uint64_t mark = 0;
  bool fenced = false;
  bool simulated = false;
  bool indices_in_doubt = false;  ///< A card has failed, so CUDA may number the rest otherwise.
  std::vector<DeviceFile> files;  ///< Of the cards that our fence leaves open.
};

/// The daemon is not allowed to signal the job's processes, and asks the supervisor to.
struct SignalTree {
  static constexpr const char* kName = "signal";
  int signal = 0;
  Strings helpers;
};

/// The exit status is stored, and what the command left behind is being stopped.
struct StoppingLeftovers {
  static constexpr const char* kName = "stopping";
  Strings processes;
};

/// The supervisor has nothing more to do.
struct Done {
  static constexpr const char* kName = "done";
  JobState outcome = JobState::kSucceeded;
  std::string reason;
  Strings leftovers;  ///< Names of the processes that keep the lease.
};

using Event = std::variant<Queued, Granted, SignalTree, StoppingLeftovers, Done>;

}  // namespace gl::protocol
