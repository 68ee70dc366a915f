// Each request has a handler, in a file named after the request or its family. A handler reaches
// only what its context names. If a handler returns an error, the client is refused with it.
#pragma once

#include "daemon/enforce/device_lock.h"
#include "daemon/enforce/health_rule.h"
#include "daemon/net/off_loop.h"
#include "daemon/report/downtime_log.h"
#include "daemon/report/meter.h"
#include "daemon/report/subscriptions.h"
#include "daemon/report/use_log.h"
#include "daemon/requests/admission.h"
#include "daemon/requests/change_turns.h"

namespace gl::daemon {

/// For the requests that show the present state.
struct Looking {
  const Monitor& monitor;
  const Journal& journal;
  const GpuInventory& inventory;
  const DeviceLock& lock;
  const Views& views;
  FreshReadings& readings;
  Subscriptions& subscriptions;
  UserNames& users;
};
Result<> handle(const Looking& with, const Call& call, const protocol::CalendarRequest& request);
Result<> handle(const Looking& with, const Call& call, const protocol::EventsRequest& request);
Result<> handle(const Looking& with, const Call& call, const protocol::LeaseTableRequest& request);
Result<> handle(const Looking& with, const Call& call, const protocol::MachineRequest& request);
Result<> handle(const Looking& with, const Call& call, const protocol::OverviewRequest& request);
Result<> handle(const Looking& with, const Call& call, const protocol::ShowRequest& request);
Result<> handle(const Looking& with, const Call& call, const protocol::WaitRequest& request);

/// For the reports that read the database off the loop.
struct Reporting {
  std::string database;
  const Gpus& gpus;
  const JobFiles& files;
  Journal& journal;
  Meter& meter;
  FreshReadings& readings;
  OffLoop& off_loop;
  UserNames& users;
};
Result<> handle(const Reporting& with, const Call& call, const protocol::HistoryRequest& request);
Result<> handle(const Reporting& with, const Call& call, const protocol::UsageRequest& request);

/// A dashboard asks these all the time, so they take no new reading of the GPUs if they can help
/// it.
struct Browsing {
  std::string database;
  const Clock& clock;
  const JobTable& table;
  const Views& views;
  const UseLog& use_log;
  DowntimeLog& downtimes;
  Journal& journal;
  FreshReadings& readings;
  Slicer& slicer;
  OffLoop& off_loop;
  UserNames& users;
};
Result<> handle(const Browsing& with, const Call& call, const protocol::GpuUseRequest& request);
Result<> handle(const Browsing& with, const Call& call, const protocol::PastRequest& request);
Result<> handle(const Browsing& with, const Call& call, const protocol::PlanRequest& request);
Result<> handle(const Browsing& with, const Call& call, const protocol::SearchRequest& request);

/// For the requests of a client that runs its own command, or holds its own lease.
struct Leasing {
  const JobTable& table;
  const Journal& journal;
  const Gpus& gpus;
  const Processes& processes;
  JobCgroups& cgroups;
  const DeviceLock& lock;
  Admission& admission;
  JobEngine& engine;
  UserNames& users;
};
Result<> handle(const Leasing& with, const Call& call, const protocol::EnterRequest& request);
Result<> handle(const Leasing& with, const Call& call, const protocol::ExternalRequest& request);
Result<> handle(const Leasing& with, const Call& call, const protocol::LeaseRequest& request);
Result<> handle(const Leasing& with, const Call& call, const protocol::RunRequest& request);

/// For the requests that store a job and queue it.
struct Submitting {
  const JobTable& table;
  const Views& views;
  const JobFiles& files;
  const Notifier& notifier;
  Admission& admission;
  Journal& journal;
  EnvironmentStore& environments;
  JobEngine& engine;
  DependencyGate& gate;
  Slicer& slicer;
  Backlog& backlog;
  OffLoop& off_loop;
  const Gpus& gpus;
  const Accounts& accounts;
  SchedulerService& scheduler;
  ChangeTurns& turns;
  const Clock& clock;
  std::string database;
};
Result<> handle(const Submitting& with, const Call& call,
                const protocol::RerunFailedRequest& request);
Result<> handle(const Submitting& with, const Call& call, const protocol::RerunRequest& request);
Result<> handle(const Submitting& with, const Call& call, const protocol::ReserveRequest& request);
Result<> handle(const Submitting& with, const Call& call, const protocol::SubmitRequest& request);

struct Adopting {
  const JobTable& table;
  const Processes& processes;
  const GpuInventory& inventory;
  const Accounts& accounts;
  const Views& views;
  Admission& admission;
  JobEngine& engine;
  FreshReadings& readings;
  OffLoop& off_loop;
};
Result<> handle(const Adopting& with, const Call& call, const protocol::AdoptRequest& request);

/// For the requests that change active jobs. See bulk_change.h.
struct Changing {
  const JobTable& table;
  const Gpus& gpus;
  const Accounts& accounts;
  Journal& journal;
  JobEngine& engine;
  SchedulerService& scheduler;
  FreshReadings& readings;
  Slicer& slicer;
  ChangeTurns& turns;
  OffLoop& off_loop;
  UserNames& users;
  Admission& admission;
  DependencyGate& gate;
  const Clock& clock;
};
Result<> handle(const Changing& with, const Call& call, const protocol::ExtendRequest& request);
Result<> handle(const Changing& with, const Call& call, const protocol::HoldRequest& request);
Result<> handle(const Changing& with, const Call& call, const protocol::KillRequest& request);
Result<> handle(const Changing& with, const Call& call, const protocol::PriorityRequest& request);
Result<> handle(const Changing& with, const Call& call, const protocol::PromoteRequest& request);
Result<> handle(const Changing& with, const Call& call, const protocol::RequeueRequest& request);
Result<> handle(const Changing& with, const Call& call, const protocol::SignalRequest& request);
Result<> handle(const Changing& with, const Call& call, const protocol::UpdateRequest& request);

/// These are one conversation, so they are together in supervisor.cc.
struct Supervising {
  const JobTable& table;
  const Controllers& controllers;
  Journal& journal;
  JobEngine& engine;
};
Result<> handle(const Supervising& with, const Call& call, const protocol::BeginRequest& request);
Result<> handle(const Supervising& with, const Call& call, const protocol::FinishRequest& request);
Result<> handle(const Supervising& with, const Call& call, const protocol::ResumeRequest& request);
Result<> handle(const Supervising& with, const Call& call, const protocol::UnstoredStop& request);
Result<> handle(const Supervising& with, const Call& call,
                const protocol::WithdrawRequest& request);

struct Draining {
  const Monitor& monitor;
  const GpuInventory& inventory;
  Journal& journal;
  Outages& outages;
  HealthRule& health;
  SchedulerService& scheduler;
  FreshReadings& readings;
};
Result<> handle(const Draining& with, const Call& call, const protocol::DrainRequest& request);

/// For the requests that check the machine's set-up.
struct Examining {
  const Monitor& monitor;
  const JobCgroups& cgroups;
  const HostResources& host;
  const GpuInventory& inventory;
  const Outages& outages;
  const SchedulerService& scheduler;
  const DeviceLock& lock;
  Notifier& notifier;
  FreshReadings& readings;
  UserNames& users;
};
Result<> handle(const Examining& with, const Call& call, const protocol::DoctorRequest& request);
Result<> handle(const Examining& with, const Call& call,
                const protocol::NotifyTestRequest& request);

struct Reloading {
  /// Reads the configuration file again, and calls back with what an admin should know.
  std::function<void(std::function<void(const Result<Strings>&)>)> reload;
};
Result<> handle(const Reloading& with, const Call& call, const protocol::ReloadRequest& request);

/// A request's type chooses its handler, which then sees only its own part of this.
struct Contexts : Looking,
                  Reporting,
                  Browsing,
                  Leasing,
                  Submitting,
                  Adopting,
                  Changing,
                  Supervising,
                  Draining,
                  Examining,
                  Reloading {};

/// Decodes one line from a client and handles it. The contexts must outlive the call.
void handle_line(const Contexts& contexts, const Call& call, const std::string& line);

}  // namespace gl::daemon
