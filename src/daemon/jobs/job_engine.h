#pragma once

#include <deque>

#include "daemon/host/gpus.h"
#include "daemon/host/job_host.h"
#include "daemon/host/processes.h"
#include "daemon/jobs/environment_store.h"
#include "daemon/runtime/backlog.h"
#include "daemon/runtime/config.h"

namespace gl::daemon {

/// The one writer of jobs. It takes each event through `step`, and carries out the effects.
///
/// An event that is sent while another is being handled waits its turn, so nothing is re-entered.
/// All that follows from one event is done in this order: the subscribers hear of each change; the
/// changes are written together, if any asked for that; and only then are clients told and
/// processes signalled. When the outermost call returns, all of that has happened.
class JobEngine {
 public:
  struct Parts {
    Clock& clock;
    Backlog& backlog;
    const Config& config;
    JobTable& table;
    Journal& journal;
    EnvironmentStore& environments;
    Processes& processes;
    JobHost& host;
    const Gpus& gpus;
  };
  using Subscriber = std::function<void(const JobChange&)>;

  explicit JobEngine(Parts parts) : parts_(parts), awake_since_(parts.clock.now().wall) {}

  /// Subscribers hear of each change in the order in which they subscribed.
  void subscribe(Subscriber subscriber) { subscribers_.push_back(std::move(subscriber)); }

  /// Reads the jobs that the last daemon left, and does nothing with them yet.
  Result<> load(store::Store& store);
  void recover();

  /// Stores a job that no client waits for, and takes it in. It is `Blocked` until the gate lets it
  /// go. A sweep's `tasks` can be many, so they enter the table only with the next two calls.
  Result<> submit(Job job, std::vector<Job> tasks = {});
  /// Does nothing if no task is left to take in.
  void take_in_task();
  /// For a request that must find every job, or count them.
  void take_in_all_tasks();
  /// Takes in a job whose client will hear when it starts, waits or is refused. If a job that is
  /// `Away` has its id, it takes that job's place.
  void arrive(Job job, std::shared_ptr<JobClient> client, const std::string& callers_cgroup = "");
  /// Takes in a job whose process is on these GPUs already.
  void adopt(Job job, std::vector<GpuNames> gpus);
  /// Takes in a job that had ended, and its sweep if that had ended too. The job is then `Blocked`.
  void revive(Job job, std::optional<Job> sweep, const event::Revived& revived);
  [[nodiscard]] JobId latest_job() const { return latest_job_; }

  /// Does nothing if the job is not active.
  void send(JobId id, Event event);
  void stop(JobId id, StopCause cause, std::string reason) {
    send(id, event::StopRequested{{cause, std::move(reason)}});
  }
  void grant(JobId id, std::vector<GpuNames> gpus, std::string cores = "");
  /// For a report that comes after its job has ended. Returns the job as it is afterwards.
  Job amend(Job ended, const event::CommandExited& exit);

  /// Whether a background job is being launched. Its start will be written in a moment.
  [[nodiscard]] bool awaits_supervisor() const;
  /// Null if the job has none.
  [[nodiscard]] JobClient* client_of(JobId id) const;
  /// Shows a warning on the job's stderr. Does nothing if the job has no client.
  void warn_client(JobId id, const std::string& text) const;
  /// Gives an active job another client, or none.
  void set_client(JobId id, std::shared_ptr<JobClient> client);

 private:
  /// The client, timer and watches of one attempt. A queued background job has no tracker.
  /// Callbacks hold a tracker weakly, so they cannot reach a later attempt.
  struct Tracker {
    Tracker(Clock& clock, JobId job) : id(job), timer(clock) {}

    JobId id;
    std::shared_ptr<JobClient> client;
    Timer timer;
    std::optional<Duration> timer_due;
    Registration supervisor_exit;
    std::vector<Registration> member_exits;
    Registration commit_retry;
    std::vector<ProcessId> known_members;
    std::optional<std::vector<ProcessId>> awaited;  ///< It can be newer than the job's.
    bool is_committing = false;
    bool killed_unstarted = false;
    bool is_listing = false;
    std::optional<ProcessAction> next_listing;  ///< Asked for while one was under way.
    Backlog::Ticket listing;
  };
  using TrackerRef = std::weak_ptr<Tracker>;

  [[nodiscard]] StepContext context() const;
  const Job& add(Job job);
  void step_ended(Job& job, const Event& event);
  void drain();
  void handle(JobId id, const Event& event);
  void announce(const JobChange& change);
  void arm_timer(const Job& job);
  const std::shared_ptr<Tracker>& tracker_of(JobId id);
  /// A callback that sends the event, unless the attempt is over by then.
  Callback sender(JobId id, Event event);

  // job_effects.cc. `job` is as the step left it.
  void perform(const Job& job, const effect::Persist& persist);
  void perform(const Job& job, const effect::PersistOrRefuse& persist);
  void perform(const Job& job, const effect::KeepAttempt& keep);
  void perform(const Job& job, effect::Publish& publish);
  void perform(const Job& job, const effect::Log& line);
  void perform(const Job& job, const effect::Place& place);
  void perform(const Job& job, const effect::Launch& launch);
  void perform(const Job& job, const effect::Commit& commit);
  void perform(const Job& job, const effect::WatchSupervisor& watch);
  void perform(const Job& job, const effect::ListProcesses& order);
  void perform(const Job& job, const effect::Warn& warn);
  void perform(const Job& job, const effect::StopInnerJobs& order);
  void perform(const Job& job, const effect::Dismantle& dismantle);
  void perform(const Job& job, const effect::TellGrant& tell);
  void perform(const Job& job, const effect::TellRefusal& tell);
  void perform(const Job& job, const effect::TellStoppingLeftovers& stopping);
  void perform(const Job& job, const effect::TellStopReason& stop);
  void perform(const Job& job, const effect::TellUnstoredStop& tell);
  void perform(const Job& job, const effect::TellDone& done);
  void perform(const Job& job, const effect::Acknowledge& acknowledge);
  void tell(const Job& job, protocol::Event event);
  void launch(const Job& job);
  [[nodiscard]] TreeQuery query_for(const Job& job) const;
  void start_listing(const Job& job, ProcessAction action);
  bool watch_members(Tracker& tracker, const TreeAnswer& answer);
  void on_listed(Tracker& tracker, const TreeAnswer& answer);

  Parts parts_;
  Duration awake_since_;
  bool was_rebooted_ = false;
  JobId latest_job_ = 0;
  std::vector<Subscriber> subscribers_;
  std::map<JobId, std::shared_ptr<Tracker>> trackers_;
  /// The tasks of the latest sweep. Those before `next_task_` are in the table.
  std::vector<Job> new_tasks_;
  size_t next_task_ = 0;

  // What `drain` has yet to do, the most urgent first.
  std::deque<JobChange> changes_;
  std::deque<std::pair<JobId, Event>> events_;
  bool write_is_due_ = false;
  std::deque<Callback> after_write_;
  bool is_draining_ = false;
};

}  // namespace gl::daemon
