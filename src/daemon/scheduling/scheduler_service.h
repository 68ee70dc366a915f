#pragma once

#include <list>

#include "daemon/scheduling/accounts.h"
#include "daemon/scheduling/releases.h"
#include "daemon/scheduling/wait_explainer.h"

namespace gl::daemon {

/// How far back in the queue a start is estimated unasked. Looking further would slow every submit.
constexpr size_t kUsualHorizon = 1000;

/// Owns the queues, and grants what the scheduler decides. There is one queue for the machine, and
/// one for each job that others wait to run inside.
///
/// Only a pass makes or changes a promise. A pass runs from the loop, so it is never re-entered.
class SchedulerService {
 public:
  struct Parts {
    Clock& clock;
    const PlanClock& plan_clock;
    const Config& config;
    const JobTable& table;
    Journal& journal;
    JobEngine& engine;
    Gpus& gpus;
    const Processes& processes;
    const GpuInventory& inventory;
    const HostInventory& host;
    const Accounts& accounts;
    const RunTimes& run_times;
    Releases& releases;
    NameOf name_of;
    Callback after_pass;
  };
  using JobFilter = std::function<bool(const Job&)>;

  explicit SchedulerService(Parts parts);

  /// After the stored jobs have been added.
  Result<> load(store::Store& store);
  void save_promise();
  void on_change(const JobChange& change);
  /// After a change to a setting that is part of what each waiter asks for.
  void update_waiters();
  /// Sorts the machine's waiters by the GPUs that now suit them. A pass would do it too.
  void adapt_to_gpus();

  /// Makes a pass soon.
  void reschedule();
  /// Starts whoever can start, and has the driver asked about the GPUs that others would get.
  void pass();
  /// None of these jobs starts for as long as the registration is kept.
  [[nodiscard]] Registration keep_back(JobFilter filter);

  /// Why the first `most` jobs of each queue wait, and those of `also`.
  [[nodiscard]] WaitExplainer explain(size_t most, const std::vector<JobId>& also = {}) const;
  /// How much later a running job or a booking may end without breaking a promise or running into
  /// a booking, and whose that is.
  [[nodiscard]] std::pair<Duration, JobId> leeway(const Job& job) const;
  /// GPUs for a booking that has none yet. The offer's times are times of day.
  [[nodiscard]] BookingOffer offer(const Job& booking);
  /// A sentence for each booking that can no longer be kept.
  [[nodiscard]] Strings bookings_at_risk() const;
  /// Whether the last pass gave it GPUs, and it only awaits a check of them.
  [[nodiscard]] bool is_chosen(JobId id) const { return chosen_.contains(id); }
  /// The job that the machine's GPUs are being kept for, or null.
  [[nodiscard]] const Job* first_waiter() const { return parts_.table.find(machine().kept_for()); }
  [[nodiscard]] const Scheduler& machine() const { return schedulers_.at(0); }
  [[nodiscard]] size_t queued() const;
  /// Why no background job is being started, if none is.
  [[nodiscard]] std::optional<std::string> pause_reason() const;

 private:
  /// Of a GPU that is in outside use, or could not be read.
  struct Absence {
    Duration since{};
    JobId waiter = 0;  ///< The job that GPUs were being kept for as it began.
  };

  [[nodiscard]] Waiter waiter_for(const Job& job) const;
  Scheduler& scheduler_for(JobId parent);
  Scheduler* scheduler_with(const Job& job);
  void enqueue(const Job& job);
  void dequeue(const Job& job, bool started);
  void pause(const std::string& reason);

  [[nodiscard]] Pool pool_of(JobId parent) const;
  void note_absences(const Pool& pool);
  Decisions decide(JobId parent, const Pool& pool, Duration now);
  bool is_ready_to_start(const Job& job, const Start& start, const Pool& pool, Duration since);
  [[nodiscard]] bool has_work(JobId parent) const;
  void serve(JobId parent, const std::map<JobId, Duration>& chosen_before);

  Parts parts_;
  std::map<JobId, Scheduler> schedulers_;  ///< By parent; 0 is the machine.
  std::map<JobId, Duration> chosen_;       ///< Since when, on the steady clock.
  /// Waiters inside other jobs for which the machine's queue leaves processors and memory free.
  std::set<JobId> inner_host_waiters_;
  std::map<JobId, Timer> reviews_;  ///< By parent.
  std::map<std::string, Absence> absences_;
  std::list<std::weak_ptr<JobFilter>> kept_back_;
  JobId saved_promise_ = 0;
  Timer pause_;
  std::string pause_reason_;
  bool pass_is_due_ = false;
};

}  // namespace gl::daemon
