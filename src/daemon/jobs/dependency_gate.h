#pragma once

#include "daemon/jobs/job_engine.h"
#include "daemon/runtime/slicer.h"

namespace gl::daemon {

constexpr std::string_view kDependencyFailed = "its dependency did not succeed";

/// Whether the gate cancelled the job because a dependency did not succeed.
bool was_cancelled_by_dependency(const Job& job);

/// Keeps submitted jobs out of the queue until their conditions are met: dependencies, a time to
/// begin, a hold, a sweep's --max-parallel, or the start of the reservation that they run in. It
/// cancels a job whose dependency fails, or whose reservation ends.
///
/// The tasks of a sweep wait as one group, so the work is in proportion to the dependencies plus
/// the tasks, and not to their product. The first few hundred of either are dealt with at once,
/// which keeps the order of starts, and the rest in slices.
class DependencyGate {
 public:
  /// Something else that may keep a job out of the queue.
  using Veto = std::function<bool(const Job&)>;

  /// Enough for a job on every GPU, and as many dependencies again.
  static constexpr size_t kAtOnce = 2 * kMostGpus;

  DependencyGate(Clock& clock, Slicer& slicer, Backlog& backlog, const JobTable& table,
                 const Journal& journal, JobEngine& engine, size_t at_once)
      : clock_(clock),
        slicer_(slicer),
        backlog_(backlog),
        table_(table),
        journal_(journal),
        engine_(engine),
        at_once_(at_once),
        begin_(clock) {}

  void set_veto(Veto veto) { veto_ = std::move(veto); }
  void on_change(const JobChange& change);

  /// Takes in the jobs that the last daemon left. Until this is called, the gate queues no job.
  void recover();
  /// Takes in a new job, or a sweep with its tasks. Calls back when each is queued or blocked.
  void admit(JobId id, const Callback& done);
  /// The same for a revived job, or for a sweep with revived tasks.
  void readmit(JobId id);

  /// Puts a job in the queue or takes it out, as its conditions now say.
  void consider(JobId id);
  /// Call now and then, in case the time of day has been set.
  void begin_those_due();

  /// What keeps a blocked job out of the queue; empty if that is the veto, or nothing.
  [[nodiscard]] std::string obstacle(const Job& job) const;

 private:
  /// A job, or the tasks of a sweep, with what they still wait for.
  struct Group {
    JobId id = 0;
    size_t unmet = 0;
    bool is_over = false;  ///< It has ended, or is being cancelled.
  };
  struct Edge {
    std::shared_ptr<Group> dependent;
    Required need = Required::kEnd;
  };
  /// Of a sweep with --max-parallel.
  struct Slots {
    std::set<JobId> taken;  ///< By tasks that are in the queue or running.
    std::set<JobId> wanted;
  };

  /// Calls `each` with 0 to `count` - 1: at once while `room_` lasts, and then in slices.
  void for_each(UserId owner, size_t count, const std::function<void(size_t)>& each,
                const Callback& done);
  void for_each_member(JobId group, const std::function<void(JobId)>& each, const Callback& done);
  void take_in(JobId id, const Callback& done);
  void arm_begin_timer();
  void depend(const std::shared_ptr<Group>& group, Dependency on);
  void meet_one(Group& group, const Callback& done);
  void cancel(Group& group, const std::string& reason);
  void on_end(const Job& job);
  void consider_jobs_in(const Job& reservation);
  void refit_slots(const Job& sweep);
  void hand_out_slots(JobId sweep);

  Clock& clock_;
  Slicer& slicer_;
  Backlog& backlog_;
  const JobTable& table_;
  const Journal& journal_;
  JobEngine& engine_;
  size_t at_once_;
  Veto veto_ = [](const Job& /*job*/) { return false; };
  bool is_open_ = false;
  size_t room_ = 0;  ///< How much more may be done at once, for the current event.
  /// One ticket covers all of a user's slices, as each slice may lead to further ones.
  std::map<UserId, Backlog::Ticket::weak_type> tickets_;
  std::map<JobId, std::shared_ptr<Group>> groups_;  ///< Only those that wait.
  std::map<JobId, std::vector<Edge>> dependents_;
  std::map<JobId, std::set<JobId>> in_reservation_;  ///< The jobs and sweeps in each reservation.
  std::map<JobId, Slots> slots_;
  std::set<std::pair<Duration, JobId>> begin_times_;
  Timer begin_;
};

}  // namespace gl::daemon
