#pragma once

#include "daemon/host/gpus.h"
#include "daemon/jobs/process_owners.h"

namespace gl::daemon {

using Jobs = std::vector<const Job*>;

/// A process on a GPU that no lease covers.
struct Outsider {
  os::ProcessInfo process;
  UserId uid = 0;
  std::optional<Bytes> memory;
  JobId job = 0;     ///< If it is part of a job that was given other GPUs.
  Duration since{};  ///< The time of day when it was first seen there.
};

/// Knows the user and the job of each process that the driver lists. The processes are inspected
/// once for each reading, so the constant methods make no system call.
class GpuProcesses {
 public:
  struct Sighting {
    std::optional<os::ProcessInfo> process;  ///< Nothing if it has ended, or is not visible.
    std::optional<UserId> uid;
    JobId job = 0;  ///< It stays its job's for as long as the driver lists it.
    std::optional<UserId> container_starter;
    std::map<std::string, Duration> outside_since;  ///< By GPU.
  };

  GpuProcesses(const Clock& clock, const JobTable& table, const Processes& processes,
               const Gpus& gpus, NameOf name_of)
      : clock_(clock),
        table_(table),
        processes_(processes),
        gpus_(gpus),
        name_of_(std::move(name_of)) {}

  /// For a GPU that has just been read, among all of the machine's.
  void look_at(const Gpu& gpu, const std::vector<Gpu>& machine);
  /// Afterwards, once it is decided which of its processes block it.
  void note_outsiders(const Gpu& gpu);
  void on_change(const JobChange& change);

  [[nodiscard]] const Sighting& sighting(int pid) const;
  [[nodiscard]] bool is_visible(int pid) const { return sighting(pid).process.has_value(); }
  /// Whether it is of this job, or of one inside it.
  [[nodiscard]] bool belongs_to(int pid, const Job& job) const;

  /// What the job's processes have of one GPU.
  [[nodiscard]] Bytes memory_of(const Job& job, const Gpu& gpu) const;
  /// The same for a sharing job, and all that is in use for one that has the GPU to itself.
  [[nodiscard]] std::optional<Bytes> memory_used_by(const Job& job, const Gpu& gpu) const {
    return job.spec->gpus.share ? memory_of(job, gpu) : gpu.memory_used;
  }
  /// What is in use by no job and no process that can be seen: that of processes which have just
  /// ended, and that of other pid namespaces, as where a container is told the host's pids.
  [[nodiscard]] Bytes hidden_memory(const Gpu& gpu) const;
  /// How much of that was there before these jobs.
  [[nodiscard]] Bytes hidden_before(const Jobs& jobs, const Gpu& gpu) const;
  /// What these sharing jobs have booked and are not seen to use.
  [[nodiscard]] Bytes unseen_bookings(const Jobs& sharers, const Gpu& gpu) const;

  /// Those that are alive and visible from here.
  [[nodiscard]] std::vector<Outsider> outsiders_on(const Gpu& gpu) const;
  /// "pid 4242 (python) of alice, 4,000 MiB, for 12m".
  [[nodiscard]] std::string describe(const Outsider& outsider) const;

 private:
  void note_start(const Job& job);
  [[nodiscard]] bool is_covered_by_lease(const Sighting& seen, const Gpu& gpu) const;

  const Clock& clock_;
  const JobTable& table_;
  const Processes& processes_;
  const Gpus& gpus_;
  NameOf name_of_;
  std::map<int, Sighting> sightings_;
  std::map<JobId, std::map<std::string, Bytes>> hidden_at_start_;
};

}  // namespace gl::daemon
