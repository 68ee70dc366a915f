#include "daemon/jobs/job_engine.h"

#include "model/facts.h"
#include "model/sweep_plan.h"

namespace gl::daemon {

// ---- Taking jobs in

const Job& JobEngine::add(Job job) {
  const Job& added = parts_.table.add(std::move(job));
  latest_job_ = std::max({latest_job_, added.id, added.attempt->carried.behind});
  announce({JobChange::kAdded, added});
  return added;
}

Result<> JobEngine::load(store::Store& store) {
  const auto reboot = store.facts(Reboot::kTopic);
  if (!reboot) return pass_on(reboot);
  was_rebooted_ = !reboot->empty();
  std::vector<JobId> sweeps;
  auto read = store.each_active_job([&](Job&& job) {
    if (job.sweep->has_implicit_tasks) sweeps.push_back(job.id);
    add(std::move(job));
  });
  if (!read) return read;
  for (const JobId id : sweeps) {
    const Job& sweep = parts_.table.at(id);
    const auto stored = store.stored_ids(id + 1, id + sweep.sweep->tasks);
    if (!stored) return pass_on(stored);
    auto points = expand_sweep(sweep.spec->plan);
    if (!points || std::ssize(*points) != sweep.sweep->tasks)
      return fail(Code::kStorage, "sweep {} has a damaged plan", id);
    for (Job& task : make_tasks(sweep, std::move(*points))) {
      if (!stored->contains(task.id)) add(std::move(task));
    }
  }
  return {};
}

void JobEngine::recover() {
  JobTable::Index followed = parts_.table.leased();
  followed.insert(parts_.table.with_clients().begin(), parts_.table.with_clients().end());
  if (was_rebooted_) {
    for (const auto& [id, job] : followed) events_.emplace_back(id, event::Rebooted{});
    // Nothing is written until every event has been handled, so this goes with their changes.
    parts_.journal.erase_fact<Reboot>(Reboot::kSubject);
    write_is_due_ = true;
  }
  for (const auto& [id, job] : followed) events_.emplace_back(id, event::Recovered{});
  drain();
}

Result<> JobEngine::submit(Job job, std::vector<Job> tasks) {
  take_in_all_tasks();
  parts_.journal.put(job);
  if (auto written = parts_.journal.write(); !written) {
    parts_.journal.forget(job.id);
    return written;
  }
  add(std::move(job));
  new_tasks_ = std::move(tasks);
  return {};
}

void JobEngine::take_in_task() {
  if (new_tasks_.empty()) return;
  add(std::move(new_tasks_[next_task_++]));
  if (next_task_ < new_tasks_.size()) return;
  new_tasks_ = std::vector<Job>();
  next_task_ = 0;
}

void JobEngine::take_in_all_tasks() {
  while (!new_tasks_.empty()) take_in_task();
}

void JobEngine::arrive(Job job, std::shared_ptr<JobClient> client,
                       const std::string& callers_cgroup) {
  const JobId id = job.id;
  trackers_.erase(id);
  tracker_of(id)->client = std::move(client);
  if (parts_.table.find(id) != nullptr)
    return send(id, event::Returned{std::move(job), callers_cgroup});
  add(std::move(job));
  send(id, event::Arrived{callers_cgroup});
}

void JobEngine::adopt(Job job, std::vector<GpuNames> gpus) {
  grant(add(std::move(job)).id, std::move(gpus));
}

// The task and its sweep's counts go into one write, as nothing is written before the last line.
void JobEngine::revive(Job job, std::optional<Job> sweep, const event::Revived& revived) {
  if (sweep) {
    step_ended(*sweep, revived);
    add(std::move(*sweep));
  }
  step_ended(job, revived);
  const Job& added = add(std::move(job));
  send(added.sweep_id, event::TaskRevived{added.id});
}

// ---- Events

StepContext JobEngine::context() const {
  return {parts_.clock.now(),
          parts_.config.grace,
          parts_.config.keep_place,
          awake_since_,
          parts_.config.policy.preempt_grace,
          latest_job_};
}

void JobEngine::send(JobId id, Event event) {
  events_.emplace_back(id, std::move(event));
  drain();
}

void JobEngine::grant(JobId id, std::vector<GpuNames> gpus, std::string cores) {
  std::set<int> ports;
  for (const auto& [other, job] : parts_.table.leased()) ports.insert(job->attempt->port);
  const bool fenced = !parts_.table.at(id).attempt->cgroup.empty() && parts_.host.can_fence();
  const Job* outer = parts_.table.find(parts_.table.at(id).parent);
  send(id, event::Granted{std::move(gpus), parts_.host.pick_port(ports), fenced,
                          outer != nullptr ? outer->attempt->limit_due : std::nullopt,
                          std::move(cores)});
}

/// For a job that is not in the table.
void JobEngine::step_ended(Job& job, const Event& event) {
  for (Effect& effect : step(job, event, context()))
    std::visit([&](auto& one) { perform(job, one); }, effect);
}

Job JobEngine::amend(Job ended, const event::CommandExited& exit) {
  step_ended(ended, exit);
  drain();
  return ended;
}

void JobEngine::drain() {
  if (std::exchange(is_draining_, true)) return;
  for (;;) {
    if (!changes_.empty()) {
      announce(changes_.front());
      changes_.pop_front();
    } else if (!events_.empty()) {
      handle(events_.front().first, events_.front().second);
      events_.pop_front();
    } else if (std::exchange(write_is_due_, false) || parts_.journal.is_long()) {
      (void)parts_.journal.write();
    } else if (!after_write_.empty()) {
      after_write_.front()();
      after_write_.pop_front();
    } else {
      break;
    }
  }
  is_draining_ = false;
}

void JobEngine::handle(JobId id, const Event& event) {
  if (parts_.table.find(id) == nullptr) return;
  if (std::holds_alternative<event::Superseded>(event)) trackers_.erase(id);
  auto [job, effects] = parts_.table.apply(id, event, context());
  for (Effect& effect : effects)
    std::visit([&, &job = job](auto& one) { perform(job, one); }, effect);

  if (job.is<Blocked, Ended>()) return (void)trackers_.erase(id);
  if (const auto tracker = trackers_.find(id); tracker != trackers_.end()) {
    if (job.is<Away>()) tracker->second->client.reset();
    if (!job.attempt->is_supervised) tracker->second->supervisor_exit.reset();
    if (job.is<Releasing>()) {
      tracker->second->member_exits.clear();
      tracker->second->listing.reset();
    }
  }
  arm_timer(job);
}

void JobEngine::announce(const JobChange& change) {
  for (const Subscriber& subscriber : subscribers_) subscriber(change);

  // A job's sweep, and the job around it, hear through events of their own.
  const Job& job = change.job;
  if (job.sweep_id != 0 && change.kind == JobChange::kStarted)
    send(job.sweep_id, event::TaskStarted{});
  if (job.sweep_id != 0 && change.kind == JobChange::kEnded)
    send(job.sweep_id, event::TaskEnded{job.id, job.state(), job.attempt->exit_code});
  if (change.kind == JobChange::kAdjusted && job.has_lease()) {
    for (const Job* inner : parts_.table.inner_jobs(job.id))
      send(inner->id, event::OuterMoved{job.attempt->limit_due});
  }
  if (job.parent != 0 && (change.kind == JobChange::kReleasing || job.has_ended()))
    send(job.parent, event::TreeChanged{});
}

void JobEngine::arm_timer(const Job& job) {
  const std::optional<Duration> due = next_deadline(job);
  if (!due && !trackers_.contains(job.id)) return;
  Tracker& tracker = *tracker_of(job.id);
  if (std::exchange(tracker.timer_due, due) == due) return;
  if (!due) return tracker.timer.cancel();
  tracker.timer.after(*due - parts_.clock.now().steady, [this, &tracker] {
    tracker.timer_due.reset();
    send(tracker.id, event::TimerFired{});
  });
}

// ---- Trackers

const std::shared_ptr<JobEngine::Tracker>& JobEngine::tracker_of(JobId id) {
  std::shared_ptr<Tracker>& tracker = trackers_[id];
  if (!tracker) tracker = std::make_shared<Tracker>(parts_.clock, id);
  return tracker;
}

Callback JobEngine::sender(JobId id, Event event) {
  return [this, id, attempt = TrackerRef(tracker_of(id)), event = std::move(event)] {
    if (!attempt.expired()) send(id, event);
  };
}

JobClient* JobEngine::client_of(JobId id) const {
  const auto tracker = trackers_.find(id);
  return tracker == trackers_.end() ? nullptr : tracker->second->client.get();
}

void JobEngine::warn_client(JobId id, const std::string& text) const {
  if (JobClient* client = client_of(id)) client->tell(protocol::Warned{text});
}

void JobEngine::set_client(JobId id, std::shared_ptr<JobClient> client) {
  tracker_of(id)->client = std::move(client);
  if (const Job& job = parts_.table.at(id); job.is_ending())
    perform(job, effect::TellUnstoredStop{});
  drain();
}

}  // namespace gl::daemon
