#pragma once

#include "daemon/enforce/host_rule.h"
#include "daemon/enforce/idle_rule.h"
#include "daemon/enforce/leftover_rule.h"
#include "daemon/enforce/outside_rule.h"
#include "daemon/enforce/share_rule.h"
#include "daemon/host/linux_job_host.h"
#include "daemon/host/linux_processes.h"
#include "daemon/jobs/supervisor_check.h"
#include "daemon/report/housekeeping.h"
#include "daemon/requests/requests.h"
#include "daemon/runtime/instance.h"
#include "daemon/scheduling/job_system.h"

namespace gl::daemon {

/// The daemon's parts, wired together. It decides nothing itself, and no part can reach it.
class Daemon {
 public:
  /// How the daemon calls the service around it.
  struct Hooks {
    /// After each reading, when the readings turn stale, and when the first one is late.
    Callback on_reading;
    Callback on_request;
    decltype(Reloading::reload) reload;
  };

  Daemon(Loop& loop, Config config, std::unique_ptr<store::SqliteStore> store,
         const Instance& instance, const std::string& socket, std::optional<std::string> simulate,
         Hooks hooks);

  /// Recovers the stored jobs and begins to watch the GPUs. If it fails, nothing has been written.
  Result<> start();
  void serve(os::Fd listener);
  /// Puts new settings in force. Returns remarks on those that need a restart.
  Strings reconfigure(Config settings);
  /// At a clean stop.
  void close();

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const Monitor& monitor() const { return monitor_; }
  [[nodiscard]] const JobCgroups& cgroups() const { return cgroups_; }
  [[nodiscard]] size_t active_jobs() const { return jobs_.table.all().size(); }
  [[nodiscard]] bool is_serving() const { return server_ != nullptr; }
  /// Whether it has no client, no job and no notice to send.
  [[nodiscard]] bool is_idle() const;

 private:
  NameOf name_of();
  RuleParts rule_parts();
  Contexts contexts(const Instance& instance);
  Result<> load();
  void on_change(const JobChange& change);
  void log_start(const Job& job);
  void on_reading();
  void tick();

  Loop& loop_;
  Hooks hooks_;
  Config config_;
  std::unique_ptr<store::SqliteStore> store_;
  UserNames users_;
  PerUserThrottle throttle_;
  OffLoop off_loop_;
  std::unique_ptr<Server> server_;

  // host/
  Monitor monitor_;
  JobCgroups cgroups_;
  JobFiles files_;
  Launcher launcher_;
  LinuxProcesses processes_;
  LinuxJobHost host_;

  // jobs/ and scheduling/
  JobSystem jobs_;
  StalledStarts stalls_;
  SupervisorCheck supervisor_check_;

  // report/
  JobWarnings warnings_;
  IdleTimes idle_times_;
  Views views_;
  Subscriptions subscriptions_;
  FreshReadings readings_;
  Meter meter_;
  UseLog use_log_;
  DowntimeLog downtimes_;
  Notifier notifier_;
  Housekeeping housekeeping_;

  // enforce/
  DeviceLock lock_;
  Escalation escalation_;
  HealthRule health_rule_;
  HostRule host_rule_;
  IdleRule idle_rule_;
  LeftoverRule leftover_rule_;
  OutsideRule outside_rule_;
  ShareRule share_rule_;

  // requests/
  Admission admission_;
  ChangeTurns change_turns_;
  Contexts contexts_;

  Timer tick_;
  Timer first_reading_;
  unsigned ticks_ = 0;
  size_t gpus_locked_ = 0;
  std::optional<ReadingSeq> sample_;  ///< The reading that will count toward mean utilisation.
};

}  // namespace gl::daemon
