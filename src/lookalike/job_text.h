// A job in Slurm's words, for squeue, sacct and scontrol.
#pragma once

#include "protocol/views.h"

namespace gl::lookalike {

struct SlurmState {
  const char* name;
  const char* code;
};

SlurmState state_of(const protocol::JobView& job);
/// The long name of a state that is given by either, in either case.
std::optional<const char*> state_named(std::string_view text);

/// "Resources", "JobHeldUser", "None".
const char* reason_of(const protocol::JobView& job);

/// How its command ended: with a status, or by a signal.
struct Ending {
  int status = 0;
  int signal = 0;
};
Ending ending_of(const protocol::JobView& job);
/// "3:0" or "0:9".
std::string exit_text(Ending ending);

/// One of the labels that sbatch or srun gave the job, or `otherwise` if it has none of that name.
std::string label(const protocol::JobView& job, std::string_view name, const char* otherwise = "");
std::string job_name(const protocol::JobView& job);
std::string partition_of(const protocol::JobView& job);
std::string qos_of(const protocol::JobView& job);
int cpus_of(const protocol::JobView& job);
/// What tells a task from the others of its array.
int array_index(const protocol::JobView& job);
Duration run_time(const protocol::JobView& job);
/// Nothing if it has no limit.
std::optional<Duration> time_limit_of(const protocol::JobView& job);
/// These two are expected, until they have come.
std::optional<Duration> start_of(const protocol::JobView& job);
std::optional<Duration> end_of(const protocol::JobView& job);
/// "(null)" if it has none to show.
std::string dependency_text(const protocol::JobView& job);
std::string command_text(const protocol::JobView& job);
/// "cpu=4,gres/gpu=2,mem=1G,node=1".
std::string resources_text(const protocol::JobView& job, std::optional<char> unit = std::nullopt);

/// A line of squeue or sacct: a job, or the tasks of an array that wait alike.
struct JobRow {
  const protocol::JobView* job = nullptr;
  std::vector<int> indices;  ///< Of such tasks.

  /// "3", "4-9%2"; empty for a job that is in no array.
  [[nodiscard]] std::string tasks_text() const;
  /// "12", "12_3", "12_[4-9%2]".
  [[nodiscard]] std::string id_text() const;
};

std::vector<JobRow> rows_of(const std::vector<protocol::JobView>& jobs, bool folds_arrays);

}  // namespace gl::lookalike
