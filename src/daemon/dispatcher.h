#pragma once

#include <vector>

#include "daemon/launcher.h"
#include "daemon/lifecycle.h"
#include "daemon/pools.h"

namespace gl::daemon {

/// Puts the scheduler's decisions into effect: starts jobs, and tells the others why not.
class Dispatcher {
 public:
  struct Parts {
    const Config& config;
    Ledger& ledger;
    Monitor& monitor;
    Containment& containment;
    Pools& pools;
    Lifecycle& lifecycle;
    Launcher& launcher;
    UserNames& users;
  };

  Dispatcher(Loop& loop, Parts parts, std::function<void(LiveJob&)> on_start);

  /// Takes a new attended job into the line. Its client hears of it when it starts, waits or is
  /// refused. `process` is the pidfd of a process to put in the job's cgroup.
  void enqueue(LiveJob& job, os::Fd process = {});

  /// Looks at the line soon, with a reading of this moment.
  void reschedule();

  /// Looks at the line now, as far as anyone could start. Only for just after a reading.
  void pass();

  /// Gives every job in line its place and the scheduler's verdict, and starts none.
  void review();

  /// A supervisor that has not had its grant is there, or is back.
  void resume(LiveJob& job);

  /// Why no background job is being started, if none is.
  [[nodiscard]] std::optional<std::string> pause_reason() const;

 private:
  void on_placed(JobId id, const Result<>& placed);
  [[nodiscard]] bool is_ready(const LiveJob& job) const;
  Decision decide(SchedulingPass& pass, LiveJob& job);
  void serve(JobId parent);

  void start(LiveJob& job, const std::vector<GpuNames>& cards);
  void start_attended(LiveJob& job);
  Result<> start_background(LiveJob& job);
  void send_launch(LiveJob& job);
  void pause(LiveJob& job, const Error& error);
  void send_grant(LiveJob& job) const;
  int pick_port();

  void greet_newcomers();
  void announce(LiveJob& job, const Pool& pool);
  void send_place(LiveJob& job, const Pool& pool) const;
  void send_updates();

  Loop& loop_;
  Parts parts_;
  std::function<void(LiveJob&)> on_start_;
  std::set<JobId> newcomers_;
  Timer updates_;
  Timer second_look_;
  Timer pause_;
  std::string pause_reason_;
  std::map<JobId, int> failed_starts_;
  bool pass_is_due_ = false;
  int next_port_;
};

}  // namespace gl::daemon
