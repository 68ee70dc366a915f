#pragma once

#include <vector>

#include "daemon/lifecycle.h"
#include "daemon/pools.h"

namespace gl::daemon {

/// Puts the scheduler's decisions into effect: starts jobs, and tells the others why not.
class Dispatcher {
 public:
  Dispatcher(Loop& loop, Ledger& ledger, Monitor& monitor, Containment& containment, Pools& pools,
             Lifecycle& lifecycle, UserNames& users);

  /// Takes a new job into the queue. Its client hears of it when it starts, waits or is refused.
  /// `process` is the pidfd of a process to put in the job's cgroup.
  void enqueue(LiveJob& job, os::Fd process = {});

  /// Looks at the queue soon, with a reading of this moment.
  void reschedule();

  /// Looks at the queue now. Only for just after a reading.
  void pass();

  /// Tells a supervisor that has come back where its job stands.
  void brief(LiveJob& job);

  [[nodiscard]] std::vector<protocol::DeviceFile> device_files() const;

 private:
  void on_placed(JobId id, const Result<>& placed);
  void serve(JobId parent, const std::vector<LiveJob*>& queue);
  void start(LiveJob& job, const Pool& pool);
  void announce(LiveJob& job, const Pool& pool);
  void send_grant(LiveJob& job);
  void send_place(LiveJob& job, const Pool& pool);
  void send_updates();
  int pick_port();

  Loop& loop_;
  Ledger& ledger_;
  Monitor& monitor_;
  Containment& containment_;
  Pools& pools_;
  Lifecycle& lifecycle_;
  UserNames& users_;
  Timer updates_;
  Timer second_look_;
  bool pass_is_due_ = false;
  int next_port_;
};

}  // namespace gl::daemon
