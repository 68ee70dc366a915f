// What other schedulers' variables say of a job's GPUs.
#pragma once

#include <map>

#include "model/job.h"

namespace gl::cluster {

using Variables = std::map<std::string, std::string>;
/// From texts of the form NAME=VALUE. The first value of a name counts.
Variables parse_variables(const Strings& assignments);
Variables own_variables();

struct Claim {
  std::string variable;
  std::string value;
  /// In a mask such as CUDA_VISIBLE_DEVICES, numbers count the GPUs that can be opened. In any
  /// other variable they are the host's indices, except that Slurm's may count device files.
  bool is_mask = false;
  /// Each is a number, a UUID or its start, a PCI address, a device file or GPU:SLICE. None means
  /// no GPU.
  Strings entries;

  [[nodiscard]] bool is_slurms() const { return variable.starts_with("SLURM_"); }
  [[nodiscard]] bool is_runtimes() const { return variable == "NVIDIA_VISIBLE_DEVICES"; }
  [[nodiscard]] std::string shown() const {
    return formatted("{}={}", variable, quoted_value(value));
  }
};

/// A Slurm job inherits SLURM_STEP_GPUS from a step that submitted it, and nothing marks that value
/// as stale. These are the variables with it and without it, the likelier reading first.
std::vector<Variables> possible_readings(Variables variables);

/// The mask that programs obey comes first, if one is set.
std::vector<Claim> read_claims(const Variables& variables, bool amd);

struct SchedulerJob {
  std::string name;  ///< Empty outside any scheduler's job.
  std::optional<JobId> job;
};
SchedulerJob find_scheduler_job(const Variables& variables);

}  // namespace gl::cluster
