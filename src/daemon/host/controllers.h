#pragma once

#include <optional>

#include "model/job.h"
#include "os/cgroup.h"

namespace gl::daemon {

/// The kernel's controllers for processors and memory, on the jobs' cgroups. It is a plain value,
/// so a copy can be used off the loop.
class Controllers {
 public:
  /// What protects a job from its neighbours.
  struct Share {
    std::string cgroup;
    int weight = 0;  ///< 100 for a GPU.
    Bytes floor = 0;

    bool operator==(const Share&) const = default;
  };

  /// For a daemon that has no cgroups.
  Controllers() = default;
  /// Turns on the controllers that the kernel offers for `base`, the cgroup around all jobs.
  Controllers(const os::Cgroup& base, const os::Cgroup& top);

  [[nodiscard]] bool has_cpu() const { return has_cpu_; }
  [[nodiscard]] bool has_cpuset() const { return has_cpuset_; }
  [[nodiscard]] bool has_memory() const { return has_memory_; }

  /// The machine, with its memory cut to the limit of the cgroups above the jobs.
  [[nodiscard]] HostResources within_limits(HostResources machine) const;
  /// Gives the controllers to the jobs in a cgroup that has no processes of its own.
  void pass_down(const os::Cgroup& group) const;

  void cap(const Job& job, const std::string& cgroup) const;
  /// Limits the sum of all jobs. An empty list of processors, or a memory of 0, means no limit.
  void cap_all(const HostResources& most) const;
  /// Sets the weights and floors. Pass every running job, as each cgroup above them gets their sum.
  void share_out(const std::vector<Share>& shares) const;

  /// Says why the kernel killed a process of the job for memory; empty if it killed none.
  [[nodiscard]] std::string out_of_memory_note(const Job& job) const;

 private:
  void raise_floors_above(const std::string& earlier, const std::string& floor) const;

  os::Cgroup base_{""};
  os::Cgroup top_{""};
  bool has_cpu_ = false;
  bool has_cpuset_ = false;
  bool has_memory_ = false;
};

}  // namespace gl::daemon
