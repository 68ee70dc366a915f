#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>

#include "daemon/audience.h"
#include "daemon/backlog.h"
#include "daemon/dispatcher.h"
#include "daemon/gpu_verdicts.h"
#include "daemon/health_watch.h"
#include "daemon/housekeeping.h"
#include "daemon/idle_watch.h"
#include "daemon/meter.h"
#include "daemon/notifier.h"
#include "daemon/outside_watch.h"
#include "daemon/share_watch.h"
#include "daemon/supervisor_watch.h"
#include "daemon/waits.h"

namespace gl::daemon {

/// The daemon's parts, wired together. Request handlers work on these.
class Daemon {
 public:
  using FreshCallback = std::function<void(const protocol::Freshness&)>;

  Daemon(Loop& event_loop, Config settings, std::unique_ptr<store::Store> store,
         const std::string& state_dir, const std::string& socket,
         std::optional<std::string> simulate);

  /// Recovers the stored jobs and begins to watch the GPUs.
  Result<> start();

  /// Calls back when a reading of this moment has been acted on and users' names are known, or
  /// after a moment without them: a hung driver must not hang a command.
  /// It is done in the client's turn, and not at all if the client has gone.
  void when_fresh(Connection& client, FreshCallback callback,
                  Duration patience = std::chrono::milliseconds(250));

  /// Calls back when the GPUs are known, with an error if the driver does not tell them in time.
  void when_cards_known(std::function<void(const Result<>&)> callback);

  /// Called after each reading, when the readings turn stale, and when the first one is late.
  Callback on_reading;
  /// Reads the configuration file again, and calls back with what an admin should know.
  std::function<void(std::function<void(const Result<Strings>&)>)> reload;
  /// Puts new settings in force. Returns remarks on those that need a restart.
  Strings reconfigure(Config settings);

  Loop& loop;
  Config config;
  PerUserThrottle throttle;
  Ledger ledger;
  Monitor monitor;
  JobCgroups containment;
  UserNames users;
  Accounts accounts;
  Tenants tenants;
  GpuJudge gpu_judge;
  Outsiders outsiders;
  Outages outages;
  DeviceLock lock;
  Pools pools;
  JobFiles files;
  Launcher launcher;
  Releases releases;
  Lifecycle lifecycle;
  Dispatcher dispatcher;
  StalledStarts stalled_starts;
  Backlog backlog;
  SupervisorWatch supervisor_watch;
  Waits waits;
  Notifier notifier;
  Housekeeping housekeeping;
  ShareWatch share_watch;
  HealthWatch health_watch;
  OutsideWatch outside_watch;
  IdleWatch idle_watch;
  Meter meter;
  Audience audience;

 private:
  struct Waiting {
    Waiting(Loop& loop, ReadingSeq seq, FreshCallback then)
        : reading(seq), callback(std::move(then)), deadline(loop) {}
    ReadingSeq reading;
    FreshCallback callback;
    Timer deadline;
  };

  void on_start(LiveJob& job);
  void on_end(const LiveJob& job, LiveJob* again);
  void on_monitor_change();
  WatchParts watch_parts() {
    return {config, ledger, monitor, tenants, lifecycle, notifier, users};
  }
  void record_usage(bool sampled);
  void answer_the_settled();
  void on_patience_over(std::list<Waiting>::iterator waiting, Duration latest);
  void answer(std::list<Waiting>::iterator waiting);
  void tick();

  std::list<Waiting> waiting_;
  std::vector<std::function<void(const Result<>&)>> awaiting_cards_;
  Timer tick_;
  Timer first_reading_;
  unsigned ticks_ = 0;
  size_t cards_locked_ = 0;
  bool line_is_restored_ = false;
  std::optional<ReadingSeq> sample_;  ///< The reading that will count toward mean utilisation.
};

}  // namespace gl::daemon
