// Jobs as Slurm names them, and the requests that list and change them.
#pragma once

#include <set>

#include "lookalike/commands.h"

namespace gl::lookalike {

using Jobs = std::vector<protocol::JobView>;

/// "12", or some tasks of an array: "12_3", "12_[1-3,7]".
struct JobName {
  JobId id = 0;
  std::set<int> indices;

  [[nodiscard]] bool names(const protocol::JobView& job) const;
};

/// Each text may list several, with commas between them.
Result<std::vector<JobName>> parse_job_names(const Strings& texts);

/// The daemon's ids. An index that the array lacks is an error.
Result<std::vector<JobId>> resolve(cli::DaemonLink& link, const JobName& name);

/// For how long squeue and scontrol show a job that has ended, as by Slurm's MinJobAge.
constexpr Duration kRecentlyEnded = std::chrono::minutes(5);

/// Programs know by Slurm's own words that a job is unknown. Any other error is left as it is.
Failure as_invalid_id(const Error& error);

struct JobQuery {
  std::vector<JobName> names;  ///< With none, any job.
  bool mine = false;
  std::optional<Duration> ended_since;  ///< Without it, no job that has ended.
};

/// The queue from its head, then the running jobs, and then those that have ended. An array is its
/// tasks, and a step is no job.
Result<Jobs> list_jobs(cli::DaemonLink& link, const JobQuery& query);

/// Applies whichever were given of --user, --name, --partition, --account, --qos and --states.
Result<> filter_jobs(Jobs& jobs, const Given& given);

/// Sends a request for several jobs, complains of each that is refused, and returns the status.
Result<int> change_jobs(cli::DaemonLink& link, const protocol::ClientMessage& request,
                        bool tells_of_unknown = true);

}  // namespace gl::lookalike
