#pragma once

#include "daemon/enforce/escalation.h"
#include "daemon/host/controllers.h"
#include "daemon/host/host_sampler.h"

namespace gl::daemon {

/// Protects the jobs from each other on the host. It gives each job a processor weight and a memory
/// floor, and measures what each job uses. When memory runs short, it marks the job that is
/// furthest over its share as the one for the kernel to kill. This work is done off the loop, and
/// not for jobs that end at once.
class HostRule {
 public:
  HostRule(Loop& loop, RuleParts parts, JobEngine& engine, const HostResources& machine,
           Controllers controllers);

  void on_change(const JobChange& change);
  /// At the daemon's start, and after a change to its settings.
  void check_soon();

 private:
  struct Round {
    std::vector<HostSampler::Subject> subjects;
    std::vector<bool> is_outermost;
    std::vector<Controllers::Share> shares;
    HostResources most;  ///< For all jobs together, where an admin keeps some back.
    Bytes ram = 0;
    bool has_young_jobs = false;

    // The results, which the worker fills in.
    std::vector<HostSampler::Sample> samples;
    Duration at{};
    Bytes headroom = 0;  ///< How much more could be taken before something has to be done.
  };
  struct CpuReading {
    Duration at{};
    Duration cpu_time{};
  };

  [[nodiscard]] Round plan() const;
  void check();
  void carry_out(Round& round);
  void take_in(const Round& round);
  void record(const Job& job, const HostSampler::Sample& sample, Duration at);

  RuleParts parts_;
  JobEngine& engine_;
  const HostResources& machine_;
  Controllers controllers_;
  Timer next_;
  Duration due_ = kNever;
  bool is_checking_ = false;
  bool is_stale_ = false;  ///< Jobs have come or gone since the round under way was planned.
  std::map<JobId, CpuReading> last_cpu_;

  // Only the worker's thread uses these.
  HostSampler sampler_;
  std::vector<Controllers::Share> shared_;
  Duration shared_at_ = -kNever;
  Workers worker_;
};

}  // namespace gl::daemon
