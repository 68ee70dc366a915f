#pragma once

// The daemon's answers, and what it sends to those who watch.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/job.h"
#include "model/tally.h"
#include "model/use_series.h"
#include "protocol/spans.h"
#include "protocol/views.h"

namespace gl::protocol {

constexpr int kVersion = 1;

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

/// One row of `usage`. Of its first five members, it has only those that the report is grouped by.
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

struct SearchReply {
  std::vector<JobView> jobs;
  size_t queued_rows = 0;  ///< On all pages together.
  Strings users;           ///< All who have active jobs, whether or not those match.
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

}  // namespace gl::protocol
