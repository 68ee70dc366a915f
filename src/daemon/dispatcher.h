#pragma once

#include <vector>

#include "daemon/accounts.h"
#include "daemon/launcher.h"
#include "daemon/lifecycle.h"
#include "daemon/prospects.h"

namespace gl::daemon {

/// How far back in the queue a start is estimated unasked. Looking further would slow every submit.
constexpr size_t kUsualHorizon = 1000;

/// Puts the scheduler's decisions into effect: starts jobs, and tells the others why not.
class Dispatcher {
 public:
  struct Parts {
    const Config& config;
    Ledger& ledger;
    Monitor& monitor;
    JobCgroups& containment;
    Pools& pools;
    Lifecycle& lifecycle;
    Releases& releases;
    Launcher& launcher;
    UserNames& users;
    Accounts& accounts;
    DeviceLock& lock;
  };

  Dispatcher(Loop& loop, Parts parts, std::function<void(LiveJob&)> on_start);

  /// Takes a new attended job into the line. Its client hears of it when it starts, waits or is
  /// refused. `process` is the pidfd of a process to put in the job's cgroup.
  void enqueue(LiveJob& job, os::Fd process = {});

  /// Looks at the line soon.
  void reschedule();

  /// Looks at the line now, as far as anyone could start, and has the driver asked about the GPUs
  /// that they would get.
  void pass();

  /// The prospects of the first `most` jobs of each line, and of `also`. It starts none.
  Prospects review(size_t most, const std::vector<JobId>& also = {});
  /// How much later a running job may end without breaking a promise, and whose that is.
  std::pair<Duration, JobId> leeway(const Job& job);

  /// Gives a new job the GPUs that its process is on already.
  void adopt(LiveJob& job, const std::vector<GpuNames>& cards);

  /// A supervisor that has not had its grant is there, or is back.
  void resume(LiveJob& job);

  /// Why no background job is being started, if none is.
  [[nodiscard]] std::optional<std::string> pause_reason() const;

 private:
  void on_placed(const JobHandle& handle, const Result<>& placed);
  bool is_ready_to_start(const LiveJob& job, const Start& start, const Pool& pool, Duration since);
  bool is_ready_to_hear(const LiveJob& job);
  Scheduler& prepared_scheduler(JobId parent);
  Decisions decide(JobId parent, const Pool& pool, Duration now);
  void serve(JobId parent, const std::map<JobId, Duration>& chosen_before);

  void start(LiveJob& job, const std::vector<GpuNames>& cards, Duration monotonic_now);
  void start_attended(LiveJob& job);
  Result<> start_background(LiveJob& job);
  void send_launch(LiveJob& job);
  void pause(LiveJob& job, const Error& error);
  void send_grant(LiveJob& job) const;
  int pick_port();

  void greet_newcomers();
  void announce(LiveJob& job, const protocol::Queued& place, bool due_now);
  protocol::Queued place_of(const LiveJob& job, const WaitEstimate& estimate,
                            Prospects& prospects) const;
  void send_place(LiveJob& job, protocol::Queued place) const;
  void send_updates();

  Loop& loop_;
  Parts parts_;
  std::function<void(LiveJob&)> on_start_;
  std::set<JobId> newcomers_;
  std::map<JobId, Duration> chosen_;  ///< The jobs that only await a check, and since when.
  Timer updates_;
  Timer second_look_;
  Timer pause_;
  std::map<JobId, Timer> hold_ends_;  ///< By parent.
  std::string pause_reason_;
  std::map<JobId, int> failed_starts_;
  bool pass_is_due_ = false;
  int next_port_;
};

}  // namespace gl::daemon
