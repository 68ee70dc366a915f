#include "daemon/lifecycle.h"

#include <algorithm>
#include <csignal>

#include "daemon/guest.h"
#include "daemon/log.h"
#include "os/clock.h"
#include "os/process_tree.h"
#include "protocol/codec.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// Python's multiprocessing and `tee` outlive their command by milliseconds.
constexpr Duration kSettleTime = 250ms;

/// How long an empty job waits for a supervisor that may be suspended.
constexpr Duration kReportPatience = 2s;

/// How long `run` waits for processes that even SIGKILL does not end.
constexpr Duration kUnkillablePatience = 5s;

/// How long a job's client waits to hear of its end, where the driver is slow.
constexpr Duration kSuccessorsHeadStart = 2ms;

void tell(const LiveJob& job, const protocol::Event& event) {
  if (const auto client = job.client.lock()) client->send(protocol::encode_event(event));
}

Strings names_of_members(const Census& census) {
  Strings names;
  for (const os::ProcessInfo& process : census.members) names.push_back(process.name);
  return names;
}

void enter(LiveJob& job, Phase phase) {
  job.phase = phase;
  job.tracking().phase_began = os::monotonic_time();
  job.tracking().step.cancel();
}

/// Soon at first, and less often the longer nothing has changed.
Duration recheck_delay(const LiveJob& job) {
  return std::clamp<Duration>((os::monotonic_time() - job.tracking().phase_began) / 4, 1ms, 250ms);
}

std::optional<Job> next_attempt(const LiveJob& job) {
  if (job.kind != JobKind::kBackground || !job.started_at) return std::nullopt;
  const bool failed = job.state == JobState::kFailed || job.state == JobState::kLost;
  if (!failed || job.killed || (!job.put_back && job.attempt > job.spec->retries))
    return std::nullopt;
  Job next = job;
  static_cast<Attempt&>(next) = {};
  if (!job.put_back) {
    next.reason = formatted("attempt {} of {} {}: {}", job.attempt, job.spec->retries + 1,
                            job.state == JobState::kLost ? "was lost" : "failed", job.reason);
    ++next.attempt;
  }
  return next;
}

}  // namespace

protocol::Done done_event(const Job& job) { return {job.outcome.value_or(job.state), job.reason}; }

void record_exit(Job& job, const protocol::FinishRequest& report) {
  job.exit_code = report.exit_code;
  if (job.outcome) return;
  job.outcome = report.exit_code == 0 ? JobState::kSucceeded : JobState::kFailed;
  job.reason = report.reason;
  if (job.reason.empty() && report.exit_code != 0) {
    job.reason = formatted("the command exited with status {}", report.exit_code);
  }
}

Lifecycle::Lifecycle(Loop& loop, const Config& config, Ledger& ledger, Releases& releases,
                     JobCgroups& containment, DeviceLock& lock, EndHandler on_end,
                     Callback on_vacancy)
    : loop_(loop),
      config_(config),
      ledger_(ledger),
      releases_(releases),
      containment_(containment),
      lock_(lock),
      on_end_(std::move(on_end)),
      on_vacancy_(std::move(on_vacancy)),
      awake_since_(os::wall_time()) {}

Callback Lifecycle::then(const LiveJob& job, Step step) {
  return [this, handle = job.handle(), step] {
    if (LiveJob* still = ledger_.find(handle)) (this->*step)(*still);
  };
}

void Lifecycle::recover() {
  std::set<std::string> cgroups;
  for (auto& [id, job] : ledger_.jobs()) {
    if (!job.has_client() && !ledger_.running().contains(id)) continue;
    cgroups.insert(job.cgroup);
    job.tracking().phase_began = os::monotonic_time();
    // What may end a job is posted, as that would disturb this loop.
    if (os::Fd pidfd =
            job.kind == JobKind::kConnection ? os::Fd() : os::open_process(job.supervisor)) {
      watch_supervisor(job, std::move(pidfd));
    } else if (job.kind != JobKind::kReservation && job.kind != JobKind::kExternal) {
      loop_.post(then(job, &Lifecycle::on_supervisor_exit));
    }
    if (job.state != JobState::kRunning) continue;
    watch_time_limit(job);
    if (job.phase == Phase::kSettling && job.exit_code)
      job.tracking().step.after(kSettleTime, then(job, &Lifecycle::on_settled));
    if (job.phase == Phase::kStopping) watch_grace(job);
    loop_.post(then(
        job, job.phase == Phase::kReleasing ? &Lifecycle::begin_release : &Lifecycle::advance));
  }
  containment_.sweep(cgroups);
}

// ---- What begins the end of a job

void Lifecycle::watch_supervisor(LiveJob& job, os::Fd pidfd) {
  job.tracking().supervisor_exit = FdWatch(loop_, std::move(pidfd));
  job.tracking().supervisor_exit.once(FdWatch::kReadable,
                                      then(job, &Lifecycle::on_supervisor_exit));
}

void Lifecycle::on_supervisor_exit(LiveJob& job) {
  const Callback next = then(job, &Lifecycle::go_on_without_supervisor);
  if (const auto client = job.client.lock()) client->catch_up();  // Its report may be unread.
  next();
}

void Lifecycle::go_on_without_supervisor(LiveJob& job) {
  job.tracking().supervisor_exit.reset();
  if (job.kind == JobKind::kConnection) {
    stop(job, JobState::kLost, "its connection ended when the daemon stopped");
  } else if (job.kind == JobKind::kAdopted) {
    if (job.phase == Phase::kCommand) enter(job, Phase::kLeftovers);
    if (!job.outcome)
      std::tie(job.outcome, job.reason) = std::pair(
          JobState::kSucceeded, "its process has ended, with a status that only its parent knows");
    advance(job);
  } else if (job.state == JobState::kQueued) {
    abandon(job, "'gpu-lease run' was killed while it waited");
  } else if (job.phase == Phase::kCommand && job.tracking().awaits_launch) {
    put_back(job, "its supervisor died before it could start the command");
  } else if (job.phase <= Phase::kSettling && !job.exit_code) {
    stop(job, JobState::kLost,
         formatted("{} went away without reporting how the command ended",
                   job.has_client() ? "'gpu-lease run'" : "its supervisor"));
  } else {
    advance(job);
  }
}

void Lifecycle::notice_unreported_ends() {
  for (const JobId id : ledger_.running()) {
    LiveJob& job = ledger_.jobs().at(id);

    if (job.kind != JobKind::kForeground || job.phase != Phase::kCommand ||
        os::is_alive(job.process))
      continue;
    enter(job, Phase::kSettling);
    loop_.post(then(job, &Lifecycle::advance));
  }
}

void Lifecycle::notice_departed_guests() {
  for (const JobId id : std::set(ledger_.running())) {
    LiveJob* job = ledger_.find(id);
    if (job == nullptr || std::erase_if(job->guests, [](const std::string& one) {
                            return !Guest::decode(one).is_here();
                          }) == 0)
      continue;
    ledger_.save_later(*job);
    (void)lock_.update();
    if (job->guests.empty()) stop(*job, JobState::kSucceeded, "its job has left this node");
  }
}

void Lifecycle::watch_time_limit(LiveJob& job) {
  if (!job.limit_due) return;
  job.tracking().limit.after(*job.limit_due - os::monotonic_time(),
                             then(job, &Lifecycle::on_time_limit));
  job.tracking().warn.cancel();
  if (job.spec->warning.signal == 0 || job.warned) return;
  job.tracking().warn.after(*job.limit_due - job.spec->warning.before - os::monotonic_time(),
                            then(job, &Lifecycle::on_warning_time));
}

void Lifecycle::postpone_time_limit(LiveJob& job) {
  if (!job.terms.time_limit) return;
  job.limit_due = os::monotonic_time() + *job.terms.time_limit;
  job.tracking().warn.cancel();
  job.tracking().limit.after(std::min<Duration>(*job.terms.time_limit, 100ms),
                             then(job, &Lifecycle::on_time_limit));
}

void Lifecycle::on_warning_time(LiveJob& job) {
  if (job.phase >= Phase::kStopping) return;
  job.warned = true;
  (void)ledger_.save(job);
  send_warning(take_census(ledger_, job, config_.helpers), job.spec->warning.signal);
}

void Lifecycle::on_time_limit(LiveJob& job) {
  if (job.phase == Phase::kCommand && has_yet_to_start(job)) return postpone_time_limit(job);
  if (job.limit_due > os::monotonic_time()) {
    ledger_.save_later(job);
    return watch_time_limit(job);
  }
  // A command that ended in time, while the daemon was away, is about to be reported.
  if (const Census census = take_census(ledger_, job, config_.helpers);
      job.has_command() && census.members.empty() && !census.unsure) {
    return begin_stopping(job);
  }
  stop(job, JobState::kTimedOut,
       "it reached its time limit of " + format_duration(job.terms.time_limit.value_or(0s)));
}

void Lifecycle::stop(LiveJob& job, JobState outcome, const std::string& reason) {
  // One that was on its way back to the queue has no outcome yet.
  const bool was_put_back = std::exchange(job.put_back, false);
  if (job.state == JobState::kRunning && job.phase >= Phase::kStopping && !was_put_back) return;
  job.outcome = outcome;
  job.reason = reason;
  if (was_put_back) return ledger_.save_later(job);
  if (job.state == JobState::kRunning) return begin_stopping(job);
  if (job.kind == JobKind::kConnection) return reject(job, {Code::kCancelled, reason});
  if (!job.has_client()) return end(job);
  const auto client = job.client.lock();
  const std::string done = protocol::encode_event(done_event(job));
  end(job);
  (void)ledger_.flush();
  if (client) client->send(done);
}

void Lifecycle::restore_stop(LiveJob& job, JobState outcome, const std::string& reason) {
  if (job.phase < Phase::kStopping) return stop(job, outcome, reason);
  if (job.outcome) return;
  // Its time limit passed while no daemon ran, and found no process left.
  job.outcome = outcome;
  job.reason = reason;
  ledger_.save_later(job);
}

// Otherwise the next daemon would take the signal's exit status for a failure, and retry the job.
void Lifecycle::entrust_stop(const LiveJob& job) const {
  if (ledger_.last_error() && job.kind == JobKind::kBackground && job.phase >= Phase::kStopping &&
      job.outcome)
    tell(job, protocol::UnstoredStop{job.id, *job.outcome, job.reason});
}

void Lifecycle::abandon(LiveJob& job, const std::string& reason) {
  if (job.spec->key.empty() || job.state != JobState::kQueued || !job.announced)
    return stop(job, JobState::kCancelled, reason);
  job.supervisor = job.process = {};
  job.client.reset();
  ledger_.lines().set_away(job);
  (void)ledger_.save(job);
  job.tracking().step.after(config_.keep_place, then(job, &Lifecycle::on_place_expired));
  on_vacancy_();
}

void Lifecycle::on_place_expired(LiveJob& job) {
  stop(job, JobState::kCancelled,
       "nobody came back with its --key for " + format_duration(config_.keep_place));
}

void Lifecycle::put_back(LiveJob& job, const std::string& stall) {
  job.put_back = true;
  job.tracking().stall = stall;
  begin_release(job);
}

void Lifecycle::reject(LiveJob& job, const Error& error) {
  if (const auto client = job.client.lock()) client->refuse(error);
  job.outcome = error.code == Code::kCancelled ? JobState::kCancelled : JobState::kFailed;
  job.reason = error.message;
  end(job);
}

void Lifecycle::on_command_end(LiveJob& job, const protocol::FinishRequest& report) {
  job.tree_known_empty = report.tree_empty;
  if (report.tree_empty && report.at >= job.started_at && report.at < awake_since_)
    job.tracking().reported_end = report.at;
  // With others waiting, the probe works while the supervisor's word is checked.
  job.reading = 0;
  if (report.tree_empty && ledger_.has_queued()) releases_.look_ahead(job);
  record_exit(job, report);
  job.awaits_done = true;
  if (job.phase == Phase::kCommand) enter(job, Phase::kSettling);
  if (job.phase == Phase::kReleasing) return begin_release(job);

  const JobHandle handle = job.handle();
  advance(job);
  // Unless that has gone on to the release, which stores it.
  if (LiveJob* still = ledger_.find(handle); still != nullptr && still->awaits_done) {
    still->tracking().step.after(kSettleTime, then(*still, &Lifecycle::on_settled));
    (void)ledger_.save(*still);
  }
}

void Lifecycle::on_settled(LiveJob& job) {
  const Census census = take_census(ledger_, job, config_.helpers);
  if (census.members.empty()) {
    job.tracking().step.after(recheck_delay(job), then(job, &Lifecycle::on_settled));
    return advance(job);
  }
  const bool keep = job.spec->leftovers == Leftovers::kKeep ||
                    (job.spec->leftovers == Leftovers::kKeepOnSuccess && job.exit_code == 0);
  if (job.phase == Phase::kStopping || (job.phase == Phase::kSettling && !keep)) {
    tell(job, protocol::StoppingLeftovers{names_of_members(census)});
    if (job.phase != Phase::kStopping) begin_stopping(job);
    return;
  }
  enter(job, Phase::kLeftovers);
  (void)ledger_.save(job);
  log("job {} keeps its GPUs for {}", job.id, counted(census.members.size(), "process"));
  protocol::Done done = done_event(job);
  done.leftovers = names_of_members(census);
  if (std::exchange(job.awaits_done, false)) tell(job, done);
}

// ---- Stopping

void Lifecycle::begin_stopping(LiveJob& job) {
  if (job.phase >= Phase::kStopping) return;
  enter(job, Phase::kStopping);
  job.kill_due = os::monotonic_time() + config_.grace;
  (void)ledger_.save(job);
  entrust_stop(job);

  // Jobs inside this one stop their own processes, and their supervisors must live to report it.
  Census census = take_census(ledger_, job, config_.helpers);
  for (const JobId id : ledger_.children_of(job.id)) {
    LiveJob* child = ledger_.find(id);
    if (child == nullptr) continue;
    std::set<int> theirs{child->supervisor.pid};
    for (const auto& process : take_census(ledger_, *child, {}).members)
      theirs.insert(process.id.pid);
    std::erase_if(census.members,
                  [&](const auto& process) { return theirs.contains(process.id.pid); });
    const bool timed_out = job.outcome == JobState::kTimedOut;
    stop(*child, timed_out ? JobState::kTimedOut : JobState::kCancelled,
         formatted("job {}, which it was inside, {}", job.id,
                   timed_out ? "reached its time limit" : "was stopped"));
  }
  signal_members(job, census, SIGTERM);
  if (job.spec->script.interactive)
    signal_members(job, census, SIGHUP);  // A shell ignores SIGTERM.
  watch_grace(job);
  advance(job);
}

void Lifecycle::watch_grace(LiveJob& job) {
  job.tracking().kill.after(job.kill_due.value_or(0s) - os::monotonic_time(),
                            then(job, &Lifecycle::on_grace_over));
}

void Lifecycle::on_grace_over(LiveJob& job) {
  job.tracking().kill.after(kUnkillablePatience, then(job, &Lifecycle::stop_waiting_for_client));
  job.grace_over = true;
  advance(job);
}

void Lifecycle::signal_members(LiveJob& job, const Census& census, int signal) {
  // Killing the cgroup would take a background job's supervisor along, so it is the last resort.
  const bool spare_some = census.has_helpers || (!job.has_client() && job.tracking().kill.is_set());
  if (signal == SIGKILL && !job.cgroup.empty() && !spare_some) os::Cgroup(job.cgroup).kill();
  if (!os::signal_each(census.members, signal)) {
    tell(job, protocol::SignalTree{signal, config_.helpers});
  }
}

void Lifecycle::stop_waiting_for_client(LiveJob& job) {  // NOLINT: a Step cannot be static
  log("job {} has processes that SIGKILL has not ended; it keeps its GPUs until they go", job.id);
  if (job.has_client() && std::exchange(job.awaits_done, false)) tell(job, done_event(job));
}

// ---- Waiting for the processes to go, and then for the driver

void Lifecycle::advance(LiveJob& job) {
  if (job.state != JobState::kRunning) return;
  if (job.phase == Phase::kCommand || job.phase == Phase::kReleasing) return;
  // A supervisor that is stuck on a file system would start the command when that answers.
  if (!job.exit_code && kill_if_yet_to_start(job)) job.tracking().supervisor_exit.reset();
  const Census census = take_census(ledger_, job, config_.helpers);
  if (!census.members.empty()) job.tree_known_empty = false;
  if (job.grace_over && (!census.members.empty() || census.unsure)) {
    signal_members(job, census, SIGKILL);
  }
  if (!census.members.empty() || (census.unsure && !job.tree_known_empty)) {
    return await_member(job, census);
  }
  for (const JobId id : ledger_.children_of(job.id)) {
    if (ledger_.jobs().at(id).phase != Phase::kReleasing) return;  // It will bring us back here.
  }
  // A background job's supervisor reports again when it has logged the leftovers' last output.
  const bool logging = !job.has_client() && !job.tree_known_empty && !census.has_helpers;
  if (!job.tracking().empty_since) job.tracking().empty_since = os::monotonic_time();
  if ((!job.exit_code || logging) && job.tracking().supervisor_exit &&
      os::monotonic_time() - *job.tracking().empty_since < kReportPatience) {
    return job.tracking().recheck.after(kReportPatience, then(job, &Lifecycle::advance));
  }
  if (const auto status =
          job.exit_code || !job.tracking().supervisor_exit ? std::nullopt : unreaped_status(job))
    record_exit(job, {.job = job.id, .exit_code = *status});
  job.tracking().left_helpers = census.has_helpers;
  begin_release(job);
}

// The cgroup's own event would not do: the kernel delays it by up to 10 ms, and helpers would keep
// it from coming at all.
void Lifecycle::await_member(LiveJob& job, const Census& census) {
  const os::ProcessInfo* oldest = census.oldest();
  os::Fd pidfd = oldest == nullptr ? os::Fd() : os::open_process(oldest->id);
  // A member may also turn into a helper or leave the cgroup, and one being killed may still fork.
  const bool patient = pidfd && !job.grace_over;
  job.tracking().recheck.after(patient ? 10s : recheck_delay(job), then(job, &Lifecycle::advance));
  if (!pidfd) return;
  job.tracking().member_exit = FdWatch(loop_, std::move(pidfd));
  job.tracking().member_exit.once(FdWatch::kReadable, then(job, &Lifecycle::advance));
}

void Lifecycle::begin_release(LiveJob& job) {
  enter(job, Phase::kReleasing);
  (void)lock_.update();
  nudge_parent(job);
  ledger_.save_later(job);
  Callback acknowledge = [] {};
  const bool owed = std::exchange(job.awaits_done, false) || !job.has_client();
  if (const auto client = job.client.lock(); owed && client) {
    acknowledge = [client, done = done_event(job)] { client->send(protocol::encode_event(done)); };
  }
  // While the disk is full, only its supervisor can tell the next daemon how the job ended.
  if (!job.has_client()) acknowledge = [this, acknowledge] { ledger_.once_stored(acknowledge); };
  job.tracking().member_exit.reset();
  for (Timer* timer :
       {&job.tracking().limit, &job.tracking().warn, &job.tracking().kill, &job.tracking().recheck})
    timer->cancel();
  if (ledger_.has_queued()) {
    // A successor comes first, and its start and this end then share one write.
    ledger_.after_flush(std::move(acknowledge));
    ledger_.flush_within(kSuccessorsHeadStart);
  } else {
    (void)ledger_.flush();
    acknowledge();
  }
  if (job.kind == JobKind::kConnection) {
    if (const auto client = job.client.lock()) client->close();
  }
  releases_.add(job, ledger_.has_queued());
}

void Lifecycle::nudge_parent(const LiveJob& job) {
  if (const LiveJob* parent = ledger_.find(job.parent))
    loop_.post(then(*parent, &Lifecycle::advance));
}

void Lifecycle::end(LiveJob& job) {
  if (!job.outcome) job.reason = "its exit status was not reported";
  job.state = job.outcome.value_or(JobState::kLost);
  job.ended_at =
      (job.started_at ? job.tracking().reported_end : std::nullopt).value_or(os::wall_time());
  // A request that was refused at once was never a job to anyone.
  if (job.announced) ledger_.save_later(job);
  nudge_parent(job);
  releases_.remove(job.id);
  std::optional<Job> next = next_attempt(job);
  const auto ended = ledger_.remove(job.id);
  LiveJob* again = next ? &ledger_.add(std::move(*next)) : nullptr;
  if (again != nullptr) ledger_.save_later(*again);
  // The tidying waits until a successor has been started.
  loop_.post([this, ended, what = again != nullptr ? "is queued again" : "ended"] {
    if (!ended->cgroup.empty()) containment_.discard(ended->cgroup);
    if (!ended->announced || ended->put_back) return;
    log("job {} {}: {}{}{}", ended->id, what, name_of(ended->state),
        ended->reason.empty() ? "" : ", ", ended->reason);
  });
  on_end_(*ended, again);
}

}  // namespace gl::daemon
