#pragma once

#include <map>

#include "model/job.h"
#include "os/process_tree.h"

namespace gl::daemon {

/// Reads what jobs take of the host: from their cgroups where the kernel counts that, and otherwise
/// from their processes. It can block, so it is not for the loop.
class HostSampler {
 public:
  struct Subject {
    Job job;
    Bytes share = 0;  ///< Use above this matters, and is worth a slow and exact look.
  };
  struct Sample {
    Duration cpu_time{};
    Bytes ram = 0;
    std::vector<int> pids;  ///< Without its supervisor.
  };

  /// In the order of the subjects. Each sample includes those of the jobs inside it.
  std::vector<Sample> sample(const std::vector<Subject>& subjects);

 private:
  /// By how much the quick count of some processes' memory was too high, at the last exact look.
  struct Overcount {
    Bytes size = 0;
    Bytes exact = 0;
    size_t processes = 0;
    Duration at = -kNever;
  };

  Sample sample_one(const Subject& subject);
  Bytes ram_of(const Subject& subject, const std::vector<int>& pids);

  os::MarkIndex marks_;
  Duration searched_at_{};
  std::map<JobId, Overcount> overcounts_;
};

}  // namespace gl::daemon
