// How the engine carries out each effect of a step.

#include "daemon/jobs/grant.h"
#include "daemon/jobs/job_engine.h"
#include "daemon/runtime/log.h"

namespace gl::daemon {

// ---- At once

void JobEngine::perform(const Job& job, const effect::Persist& persist) {
  parts_.journal.put(job);
  write_is_due_ = write_is_due_ || persist.at_once;
}

void JobEngine::perform(const Job& job, const effect::PersistOrRefuse& /*persist*/) {
  perform(job, effect::Persist{.at_once = true});
  after_write_.emplace_back([this, id = job.id] {
    if (const auto& error = parts_.journal.last_error()) send(id, event::Refused{*error});
  });
}

void JobEngine::perform(const Job& job, const effect::KeepAttempt& keep) {
  parts_.journal.put(job.id, keep.attempt);
}

void JobEngine::perform(const Job& /*job*/, effect::Publish& publish) {
  changes_.push_back(std::move(publish.change));
}

// Later, so that no client waits while the log's thread is woken.
void JobEngine::perform(const Job& /*job*/, const effect::Log& line) {
  parts_.clock.post([text = line.text] { log_line(text); });
}

void JobEngine::perform(const Job& job, const effect::StopInnerJobs& order) {
  for (const Job* inner : parts_.table.inner_jobs(job.id)) {
    if (inner->is_queued() || !order.only_queued) send(inner->id, event::StopRequested{order.stop});
  }
}

void JobEngine::perform(const Job& /*job*/, const effect::Dismantle& dismantle) {
  parts_.host.dismantle(dismantle.job, dismantle.left_helpers);
}

void JobEngine::perform(const Job& job, const effect::Place& place) {
  parts_.host.place(
      job, place.callers_cgroup,
      [this, id = job.id, attempt = TrackerRef(tracker_of(job.id))](const Result<>& placed) {
        if (attempt.expired()) return;
        send(id, event::Placed{placed ? std::nullopt : std::optional(placed.error())});
      });
}

void JobEngine::perform(const Job& job, const effect::WatchSupervisor& /*watch*/) {
  const auto on_exit = [this, id = job.id, gone = sender(job.id, event::SupervisorGone{})] {
    // The supervisor's last report may still be unread.
    if (const auto client = tracker_of(id)->client) client->catch_up();
    gone();
  };
  Registration& watch = tracker_of(job.id)->supervisor_exit;
  watch = parts_.processes.watch_exit(job.attempt->supervisor, on_exit);
  if (!watch) send(job.id, event::SupervisorGone{});
}

// ---- Starting

void JobEngine::perform(const Job& job, const effect::Launch& /*launch*/) {
  // After the subscribers have run, as the lock must first open the GPUs' device files.
  after_write_.emplace_back([this, id = job.id] {
    if (const Job* still = parts_.table.find(id); still != nullptr && still->is<Starting>())
      launch(*still);
  });
}

void JobEngine::launch(const Job& job) {
  const auto context = parts_.environments.context_of(job);
  const auto output = output_path_of(job);
  if (!context || !output)
    return stop(job.id, StopCause::kCannotStart,
                (context ? output.error() : context.error()).message);
  const auto on_hang_up = [this, id = job.id, attempt = TrackerRef(tracker_of(job.id))] {
    if (attempt.expired() || parts_.table.at(id).attempt->supervisor.pid != 0) return;
    send(id, event::StartFailed{{Code::kBusy, "the launcher did not start a supervisor"}});
  };
  const auto launched = parts_.host.launch(job, (*context)->identity, on_hang_up);
  if (!launched) return send(job.id, event::StartFailed{launched.error()});
  tracker_of(job.id)->client = launched->client;
  send(job.id, event::Launched{launched->cgroup, launched->fenced, launched->mark, *output});
}

bool JobEngine::awaits_supervisor() const {
  const JobTable::Index& leased = parts_.table.leased();
  return std::any_of(leased.begin(), leased.end(), [](const JobTable::Index::value_type& entry) {
    const Job& job = *entry.second;
    return job.is<Starting>() && job.rules().is_launched && job.attempt->supervisor.pid == 0;
  });
}

void JobEngine::perform(const Job& job, const effect::Commit& commit) {
  static constexpr Duration kGroupStartDelay = std::chrono::milliseconds(2);

  // Just after a restart the GPUs are not known yet, and a fence needs them.
  if (commit.is_repeat && parts_.gpus.gpus().empty()) {
    tracker_of(job.id)->commit_retry =
        parts_.clock.after(std::chrono::milliseconds(100), sender(job.id, event::SupervisorBack{}));
    return;
  }
  // A commit that is under way answers this request too. If a second commit failed, it would
  // requeue a command that is running.
  if (std::exchange(tracker_of(job.id)->is_committing, true)) return;
  const auto finish = [this, id = job.id,
                       attempt = TrackerRef(tracker_of(job.id))](const Result<>& ready) {
    if (attempt.expired()) return;
    tracker_of(id)->is_committing = false;
    if (!ready) return send(id, event::StartFailed{ready.error()});
    // A supervisor that is cut off asks again when it is back.
    const JobClient* client = client_of(id);
    if (!parts_.table.at(id).rules().is_launched || (client != nullptr && client->is_open()))
      send(id, event::Committed{});
  };
  if (job.rules().is_launched) {
    parts_.journal.put(job);
    after_write_.emplace_back([this, finish] {
      // Jobs that start together share one write and one sync.
      if (awaits_supervisor()) return parts_.journal.sync_within(kGroupStartDelay, finish);
      parts_.journal.sync(finish);
    });
    return;
  }
  // A foreground job dies with the machine, so it needs no sync. It is stored before it is fenced,
  // as a fence cannot be taken back. If the daemon dies in between, the repeat adds the fence.
  if (!commit.is_repeat) perform(job, effect::Persist{.at_once = true});
  after_write_.emplace_back([this, job, finish, is_repeat = commit.is_repeat] {
    if (const auto& error = parts_.journal.last_error(); error && !is_repeat)
      return finish(Failure(*error));
    parts_.host.cap(job);
    finish(job.attempt->fenced ? parts_.host.fence(job, is_repeat) : Result<>());
  });
}

// ---- Processes

TreeQuery JobEngine::query_for(const Job& job) const {
  const auto part_for = [this](const Job& one) -> TreeQuery::Part {
    const auto tracker = trackers_.find(one.id);
    if (tracker == trackers_.end()) return {one};
    return {one, tracker->second->known_members};
  };
  TreeQuery query{.own = part_for(job),
                  .helpers = parts_.config.helpers,
                  .launchers = parts_.config.launchers,
                  .warning = job.spec->warning};
  for (std::vector<JobId> outer{job.id}; !outer.empty();) {
    const std::vector<const Job*> inner_jobs = parts_.table.inner_jobs(outer.back());
    outer.pop_back();
    for (const Job* inner : inner_jobs) {
      if (inner->is<Releasing>()) continue;
      query.inner.push_back(part_for(*inner));
      outer.push_back(inner->id);
    }
  }
  return query;
}

// A job has one listing at a time, so that each listing knows the processes that the last found.
void JobEngine::perform(const Job& job, const effect::ListProcesses& order) {
  /// How long other requests wait for a search. It takes milliseconds unless /proc hangs.
  constexpr Duration kSearchPatience = std::chrono::seconds(2);

  Tracker& tracker = *tracker_of(job.id);
  if (std::exchange(tracker.is_listing, true)) {
    tracker.next_listing = std::max(tracker.next_listing, std::optional(order.action));
    return;
  }
  parts_.backlog.count(tracker.listing, kSearchPatience);
  start_listing(job, order.action);
}

void JobEngine::start_listing(const Job& job, ProcessAction action) {
  TreeQuery query = query_for(job);
  query.action = action;
  query.awaited = tracker_of(job.id)->awaited.value_or(job.attempt->awaited);
  after_write_.emplace_back(
      [this, query = std::move(query), attempt = TrackerRef(tracker_of(job.id))]() mutable {
        parts_.processes.list(std::move(query), [this, attempt](const TreeAnswer& answer) {
          if (Tracker* still = attempt.lock().get()) on_listed(*still, answer);
        });
      });
}

// The cgroup's own event would not do: the kernel delays it by up to 10 ms, and helpers would keep
// it from coming at all. Returns whether the next exit that matters will be told.
bool JobEngine::watch_members(Tracker& tracker, const TreeAnswer& answer) {
  const auto pause_launchers = [this, launchers = answer.launchers] {
    for (const ProcessId& launcher : launchers) parts_.processes.pause(launcher);
  };
  const auto on_exit = [pause_launchers, changed = sender(tracker.id, event::TreeChanged{})] {
    pause_launchers();
    changed();
  };
  tracker.member_exits.clear();
  for (const ProcessId& member : answer.to_watch)
    tracker.member_exits.push_back(parts_.processes.watch_exit(member, on_exit));
  const bool is_any_gone = std::erase(tracker.member_exits, nullptr) > 0;
  if (is_any_gone) pause_launchers();
  return !is_any_gone && !tracker.member_exits.empty();
}

void JobEngine::on_listed(Tracker& tracker, const TreeAnswer& answer) {
  /// How long other requests wait to see whether SIGTERM ends a job's processes at once.
  constexpr Duration kDyingPatience = std::chrono::milliseconds(20);

  const Job& job = parts_.table.at(tracker.id);
  tracker.known_members = answer.own_members;
  if (answer.refused_signal != 0)
    tell(job, protocol::SignalTree{answer.refused_signal, parts_.config.helpers,
                                   parts_.config.launchers});
  if (answer.list.awaited) tracker.awaited = answer.list.awaited;
  event::ProcessesListed list = answer.list;
  list.awaited = tracker.awaited;
  // A supervisor that was killed before it could start may stay in the kernel for a long time.
  tracker.killed_unstarted = list.killed_unstarted =
      list.killed_unstarted || tracker.killed_unstarted;
  if (const auto action = std::exchange(tracker.next_listing, std::nullopt)) {
    start_listing(job, *action);
    return drain();
  }
  tracker.is_listing = false;
  const auto* stopping = std::get_if<Stopping>(&job.status);
  if (stopping != nullptr && stopping->owes_sigterm) {
    parts_.backlog.count(tracker.listing, kDyingPatience);
  } else {
    tracker.listing.reset();
  }
  list.is_watched = watch_members(tracker, answer);
  for (const Job* inner : parts_.table.inner_jobs(job.id))
    list.has_inner_jobs = list.has_inner_jobs || !inner->is<Releasing>();
  send(job.id, std::move(list));
}

void JobEngine::perform(const Job& job, const effect::Warn& warn) {
  TreeQuery query = query_for(job);
  query.action = ProcessAction::kWarn;
  query.warning = warn.warning;
  after_write_.emplace_back([this, query = std::move(query)] {
    parts_.processes.list(query, [](const TreeAnswer& /*answer*/) {});
  });
}

// ---- The client

void JobEngine::tell(const Job& job, protocol::Event event) {
  if (client_of(job.id) == nullptr) return;
  after_write_.emplace_back(
      [client = tracker_of(job.id)->client, event = std::move(event)] { client->tell(event); });
}

void JobEngine::perform(const Job& job, const effect::TellGrant& /*tell*/) {
  protocol::Granted grant = grant_for(job, parts_.gpus, parts_.config);
  grant.deadline = deadline_of(job, parts_.table, parts_.clock.now());
  if (grant.cores.empty() && parts_.config.keep_cpus > 0)
    grant.cores = format_cores(parts_.config.bookable_cores(parts_.host.resources()));
  if (!job.rules().is_launched) return tell(job, std::move(grant));
  const auto context = parts_.environments.context_of(job);
  if (!context) return stop(job.id, StopCause::kCannotStart, context.error().message);
  protocol::Launch order = launch_for(job, std::move(grant), **context, parts_.config);
  if (const Job* sweep = parts_.table.find(job.sweep_id))
    order.script.batch.text = sweep->spec->script.batch.text;
  tell(job, std::move(order));
}

void JobEngine::perform(const Job& job, const effect::TellRefusal& tell) {
  // It is the last that the client hears.
  if (auto client = std::exchange(tracker_of(job.id)->client, nullptr))
    after_write_.emplace_back([client, error = tell.error] { client->refuse(error); });
}

void JobEngine::perform(const Job& job, const effect::TellStoppingLeftovers& stopping) {
  tell(job, protocol::StoppingLeftovers{stopping.processes});
}

void JobEngine::perform(const Job& job, const effect::TellStopReason& stop) {
  if (job.rules().is_launched) tell(job, protocol::StopReason{stop.reason});
}

void JobEngine::perform(const Job& job, const effect::TellUnstoredStop& /*tell*/) {
  const auto outcome = job.attempt->outcome;
  if (!job.rules().is_launched || !outcome || client_of(job.id) == nullptr) return;
  after_write_.emplace_back([this, client = tracker_of(job.id)->client,
                             stop = protocol::UnstoredStop{job.id, *outcome, job.attempt->reason,
                                                           job.attempt->preempted}] {
    if (parts_.journal.last_error()) client->tell(stop);
  });
}

void JobEngine::perform(const Job& job, const effect::TellDone& done) {
  protocol::Done event = done_event(job);
  event.leftovers = done.leftovers;
  if (!done.leftovers.empty()) event.leftover_time = leftover_time(job, parts_.config);
  tell(job, event);
}

void JobEngine::perform(const Job& job, const effect::Acknowledge& acknowledge) {
  /// How long a job's client waits to hear of its end, where the driver is slow.
  constexpr Duration kSuccessorsHeadStart = std::chrono::milliseconds(2);

  Journal& journal = parts_.journal;
  journal.put(job);
  Callback tell_done = [] {};
  if (const auto client = tracker_of(job.id)->client; client && acknowledge.tells)
    tell_done = [client, done = done_event(job)] { client->tell(done); };
  // While the disk is full, only its supervisor can tell the next daemon how the job ended.
  if (job.rules().is_launched)
    tell_done = [&journal, tell_done] { journal.once_written(tell_done); };
  if (parts_.table.has_queued()) {
    // A successor comes first, and its start and this end then share one write.
    journal.after_write(std::move(tell_done));
    journal.write_within(kSuccessorsHeadStart);
  } else {
    write_is_due_ = true;
    after_write_.push_back(std::move(tell_done));
  }
}

}  // namespace gl::daemon
