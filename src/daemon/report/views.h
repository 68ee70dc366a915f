#pragma once

#include <unordered_set>

#include "daemon/host/job_cgroups.h"
#include "daemon/jobs/stalled_starts.h"
#include "daemon/report/idle_times.h"
#include "daemon/report/job_warnings.h"
#include "daemon/scheduling/scheduler_service.h"
#include "protocol/messages.h"
#include "protocol/search_words.h"

namespace gl::daemon {

constexpr size_t kWholeQueue = SIZE_MAX;

/// Jobs and GPUs as clients see them. Every part is constant here, so looking changes nothing.
class Views {
 public:
  struct Parts {
    const Clock& clock;
    const JobTable& table;
    const DependencyGate& gate;
    const StalledStarts& stalls;
    const SchedulerService& scheduler;
    const GpuInventory& inventory;
    const Gpus& gpus;
    const JobCgroups& cgroups;
    const JobFiles& files;
    const JobWarnings& warnings;
    const IdleTimes& idle_times;
    NameOf name_of;
  };

  /// The jobs and sweeps that a search has found.
  struct Found {
    protocol::SearchRequest request;
    protocol::SearchWords words;
    std::unordered_set<JobId> ids;
  };

  explicit Views(Parts parts) : parts_(std::move(parts)) {}

  /// A job that is further back in the queue than `horizon` gets no place and no expected start.
  [[nodiscard]] protocol::JobView job(const Job& job, size_t horizon = kWholeQueue) const;
  /// Without its place in the queue, or why it waits.
  [[nodiscard]] protocol::JobView plain_job(const Job& job) const;

  /// Every GPU, and the queued jobs followed by the running ones.
  [[nodiscard]] std::string encoded_overview(const protocol::OverviewRequest& request,
                                             UserId caller, const protocol::Freshness& freshness,
                                             bool is_locked) const;
  [[nodiscard]] protocol::SearchReply search(const Found& found) const;
  [[nodiscard]] protocol::Plan plan() const;
  [[nodiscard]] protocol::Calendar calendar() const;
  [[nodiscard]] protocol::GpusEvent gpus_event() const;
  [[nodiscard]] bool can_fence() const { return parts_.cgroups.can_fence(parts_.gpus.gpus()); }

 private:
  /// A reason has no user's name, or has names, or also says who is ahead, which takes longer.
  enum class Wording { kNameless, kNamed, kForOneJob };
  using Visitor = std::function<void(const Job&, const WaitEstimate*)>;
  /// A job, or a sweep with its tasks.
  struct Row {
    const Job* job = nullptr;
    const Job* waiter = nullptr;  ///< The job itself or the sweep's next task, if it is queued.
    const WaitEstimate* estimate = nullptr;
    std::vector<const Job*> running;
  };
  /// Visits the queued jobs in their order, and then the running jobs. Blocked jobs are visited
  /// only while `room`, which the visitor may lower, is above 0.
  void each_listed(const WaitExplainer& explainer, bool bookings_first, const size_t& room,
                   const Visitor& visit) const;
  /// The rows, in the order of `each_listed`. `row_for` gives the job itself, its sweep, or null to
  /// leave the job out.
  [[nodiscard]] std::vector<Row> fold(const WaitExplainer& explainer,
                                      const std::function<const Job*(const Job&)>& row_for) const;
  [[nodiscard]] protocol::JobView row_view(const Row& row) const;
  void add_folded(const protocol::OverviewRequest& request, UserId caller, WaitExplainer& explainer,
                  protocol::Overview& overview) const;
  [[nodiscard]] protocol::JobView outline(const Job& job) const;
  [[nodiscard]] const Job* next_task(const Job& sweep) const;
  protocol::Expectation earliest_start(const Job& job, WaitExplainer& explainer) const;
  [[nodiscard]] std::optional<Duration> limit_of(const Job& job) const;
  void add_plan(const Job& job, const WaitEstimate* estimate, const WaitExplainer& explainer,
                protocol::JobView& view) const;
  void add_wait(const Job& job, const WaitEstimate* estimate, WaitExplainer& explainer,
                Wording wording, protocol::JobView& view) const;
  [[nodiscard]] protocol::GpuView gpu_view(PoolGpu slot, bool is_stale) const;
  [[nodiscard]] std::vector<protocol::GpuView> gpu_views(const Pool& pool, bool is_stale) const;

  Parts parts_;
};

}  // namespace gl::daemon
