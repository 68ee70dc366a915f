#pragma once

#include <unordered_map>

#include "daemon/scheduling/gpu_inventory.h"
#include "protocol/views.h"
#include "sched/scheduler.h"
#include "sched/timeline.h"

namespace gl::daemon {

constexpr std::string_view kAboutToStart = "it is about to start";

/// Why the jobs in the queues wait and when they will start, as of one moment. It changes nothing
/// outside itself, and is valid until the next reading or change to a job.
class WaitExplainer {
 public:
  struct Parts {
    const PlanClock& clock;
    const Config& config;
    const JobTable& table;
    const Gpus& gpus;
    const GpuInventory& inventory;
    const Scheduler& machine;
    const NameOf& name_of;
  };
  /// One queue, with the GPUs that it waits for.
  struct Queue {
    Pool pool;
    Review review;
  };

  WaitExplainer(Parts parts, std::map<JobId, Queue> queues);

  /// By parent.
  [[nodiscard]] const std::map<JobId, Queue>& queues() const { return queues_; }
  /// Null if the job was not reviewed.
  const WaitEstimate* find(JobId id);
  [[nodiscard]] protocol::Expectation expectation(const WaitEstimate& estimate) const;
  [[nodiscard]] bool is_due_now(const WaitEstimate& estimate) const {
    return estimate.start && *estimate.start <= parts_.clock.now() + Timeline::kMoment;
  }
  [[nodiscard]] Duration time_of_day(Duration moment) const { return moment + drift_; }
  /// Why a booking that is ahead cannot be kept; empty if it can.
  [[nodiscard]] std::string risk_to(const Job& booking) const;
  /// A sentence. Scripts search `status` for users' names, so there it has none.
  const std::string& reason(const Job& job, const WaitEstimate& estimate, bool with_names = true);
  /// The reason to show for one job alone. If several jobs wait ahead of it, this names them rather
  /// than the jobs that run now.
  [[nodiscard]] std::string main_cause(const Job& job, const WaitEstimate& estimate);

 private:
  /// A job, or some tasks of one sweep.
  struct JobGroup {
    JobId id = 0;  ///< Of the job, or of the first of the tasks.
    size_t jobs = 0;
    std::vector<int> gpus;
  };

  /// The waiters for GPUs before one place in a queue, and the largest group among them.
  struct Ahead {
    size_t jobs = 0;
    JobId largest = 0;
    size_t in_largest = 0;
  };
  /// One walk down a queue serves all who ask.
  struct Walk {
    std::map<JobId, JobGroup> groups;
    std::vector<Ahead> by_place{Ahead()};
  };

  Ahead ahead_of(JobId parent, int place);
  static JobGroup& join_group(const Job& job, std::map<JobId, JobGroup>& groups);
  [[nodiscard]] std::string name_group(const JobGroup& group, bool with_names) const;
  [[nodiscard]] std::string holders(const Job& job, const Pool& pool, bool with_names) const;
  [[nodiscard]] Strings unusable_gpus(const Job& job, const Pool& pool, bool with_names) const;
  [[nodiscard]] std::string name_job(JobId id, bool with_names) const;
  [[nodiscard]] std::string obstacles(const Job& job, const Pool& pool, bool with_names) const;
  [[nodiscard]] std::string host_obstacles(const Job& job, const Pool& pool, bool with_names) const;
  [[nodiscard]] std::string kept_for_others(const WaitEstimate& estimate, const std::string& what,
                                            bool with_names) const;
  [[nodiscard]] std::string delay(const Job& job, const WaitEstimate& estimate,
                                  bool with_names) const;
  [[nodiscard]] std::string giving_way(const Job& job, const WaitEstimate& estimate) const;
  [[nodiscard]] std::string over_limit(const Job& job, const Pool& pool) const;
  [[nodiscard]] std::string compose(const Job& job, const WaitEstimate& estimate,
                                    bool with_names) const;

  Parts parts_;
  std::map<JobId, Queue> queues_;
  Duration drift_;
  std::unordered_map<JobId, const WaitEstimate*> by_id_;
  std::map<JobId, Walk> walks_;
  // In a long queue, most wait for the same reason as the job before them.
  const Job* last_job_ = nullptr;
  const WaitEstimate* last_estimate_ = nullptr;
  std::string last_reason_;
};

}  // namespace gl::daemon
