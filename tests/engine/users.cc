#include "users.h"

namespace gl::simulation {

int Users::most_gpus() const { return world_.config.limits.gpus.value_or(world_.gpus.count()); }

Job Users::draft(JobKind kind, int most_gpus) {
  Job job{.kind = kind, .uid = static_cast<UserId>(timeline_.between(1, 3))};
  Spec& spec = job.spec.edit();
  spec.name = formatted("request {}", ++requests_);
  if (timeline_.one_in(6)) {
    spec.gpus.share = true;
    spec.gpus.memory = timeline_.between(20, 50) * kGiB;
  } else if (timeline_.one_in(3)) {
    spec.gpus.count = static_cast<int>(timeline_.between(1, most_gpus));
  }
  if (kind != JobKind::kReservation && timeline_.one_in(4)) {
    spec.host = {static_cast<int>(timeline_.between(1, 4)), timeline_.between(0, 8) * kGiB};
    if (timeline_.one_in(2)) spec.gpus = {.count = 0};
  }
  if (kind != JobKind::kReservation && timeline_.one_in(8)) spec.grace = timeline_.up_to(1s);
  spec.leftovers = static_cast<Leftovers>(timeline_.between(0, 2));
  if (kind != JobKind::kForeground || timeline_.one_in(2)) {
    job.terms.time_limit = 200ms + timeline_.up_to(8s);
    if (timeline_.one_in(10)) spec.warning = {10, 100ms};
    job.has_default_limit = timeline_.one_in(3);
  }
  return job;
}

void Users::enter_a_reservation(Job& job) const {
  for (const auto& [id, other] : world_.daemon->table.all()) {
    if (other.kind != JobKind::kReservation || other.is_ending()) continue;
    job.uid = other.uid;
    job.parent = id;
    job.spec.edit().gpus = other.spec->gpus;
  }
}

bool Users::book(Job& job) {
  job.spec.edit().conditions.begin_at = timeline_.now().wall + timeline_.up_to(10s);
  const GpuSet gpus = world_.daemon->scheduler.offer(job).gpus;
  for (int index = 0; index < world_.gpus.count(); ++index) {
    if (gpus[index]) job.attempt.edit().carried.booked.push_back(FakeGpus::uuid_of(index));
  }
  return gpus.any();
}

void Users::submit() {
  Job job = draft(timeline_.one_in(12) ? JobKind::kReservation : JobKind::kBackground, most_gpus());
  Spec& spec = job.spec.edit();
  if (job.kind == JobKind::kBackground) {
    if (timeline_.one_in(3)) spec.retries = static_cast<int>(timeline_.between(1, 2));
    if (timeline_.one_in(6)) spec.requeue = static_cast<int>(timeline_.between(1, 2));
    spec.preemptible = timeline_.one_in(5);
    if (timeline_.one_in(2)) enter_a_reservation(job);
    while (!recent_.empty() && timeline_.one_in(4)) {
      (timeline_.one_in(2) ? spec.conditions.after : spec.conditions.after_any)
          .push_back(timeline_.pick(recent_));
    }
    if (!recent_.empty() && timeline_.one_in(12))
      spec.conditions.after_failure.push_back(timeline_.pick(recent_));
    if (timeline_.one_in(6)) spec.script.batch.restart = Restart::kAlsoAfterReboot;
    if (timeline_.one_in(15)) spec.conditions.begin_at = timeline_.now().wall + timeline_.up_to(5s);
    if (timeline_.one_in(6)) {
      spec.plan.array = formatted("1-{}", timeline_.between(1, 6));
      spec.plan.max_parallel = static_cast<int>(timeline_.between(0, 2));
    }
    job.terms.held = timeline_.one_in(25);
  } else if (timeline_.one_in(2) && !book(job)) {
    return;
  }
  handle_submit(world_, std::move(job), [this](const Job& stored) {
    promises_.on_submit_acknowledged(stored);
    if (recent_.size() == 6) recent_.erase(recent_.begin());
    recent_.push_back(stored.id);
  });
}

Job Users::draft_run(int most_gpus) {
  Job job = draft(JobKind::kForeground, most_gpus);
  const bool waits = !timeline_.one_in(4);
  job.status = Arriving{.waits = waits};
  if (waits && timeline_.one_in(2)) job.spec.edit().key = "again";
  return job;
}

void Users::run() { host_.start_run(draft_run(most_gpus())); }

void Users::run_inside(const Job& outer, int pid) {
  if (!world_.is_serving()) return;
  Job job = draft_run(std::max(outer.spec->gpus.count, 1));
  HostAmount& host = job.spec.edit().host;
  if (outer.spec->gpus.count == 0) {
    job.spec.edit().gpus = {.count = 0};
    host.cpus = 1;
  }
  host = host - (host - world_.daemon->host_inventory.capacity(outer.id));
  job.uid = outer.uid;
  job.parent = outer.id;
  if (outer.spec->gpus.share) job.spec.edit().gpus = outer.spec->gpus;
  host_.start_run(std::move(job), pid);
}

void Users::kill(const Job& job) {
  world_.daemon->engine.take_in_all_tasks();
  for (JobId id = job.id + job.sweep->tasks; id >= job.id; --id)
    world_.daemon->engine.stop(id, StopCause::kKill, "its owner killed it");
  // Others' ids may be given again if the daemon dies before it has told anyone of them.
  if (!job.is_announced()) return;
  world_.daemon->journal.sync([this, job](const Result<>& synced) {
    if (!synced || !timeline_.daemon_acts()) return;
    for (JobId id = job.id; id <= job.id + job.sweep->tasks; ++id)
      promises_.on_kill_acknowledged(id);
  });
}

/// `hold`, `release`, `priority` or `extend`.
void Users::adjust(const Job& job) {
  world_.daemon->engine.take_in_all_tasks();
  const bool holds = timeline_.one_in(3);
  const int priority = static_cast<int>(timeline_.between(-1, 1));
  for (JobId id = job.id; id <= job.id + job.sweep->tasks; ++id) {
    const Job* member = world_.daemon->table.find(id);
    if (member == nullptr) continue;
    Terms terms = member->terms;
    terms.priority = priority;
    if (member->rules().is_submitted && !member->has_lease()) terms.held = holds;
    if (terms.time_limit && !member->is_ending()) *terms.time_limit += 1s;
    world_.daemon->engine.send(id, event::Adjusted{terms, member->promoted});
  }
}

void Users::update(const Job& job) {
  daemon::JobSystem& jobs = *world_.daemon;
  jobs.engine.take_in_all_tasks();
  if (!job.rules().is_submitted || job.parent != 0) return;
  RequestChange change{.count = timeline_.between(0, most_gpus()),
                       .cpus = timeline_.between(1, 4),
                       .time_limit = 200ms + timeline_.up_to(4s),
                       .max_parallel = timeline_.between(0, 2)};
  for (JobId id = job.id; id <= job.id + job.sweep->tasks; ++id) {
    const Job* member = jobs.table.find(id);
    if (member == nullptr || member->has_lease()) continue;
    Job changed = *member;
    change.apply_to(changed.spec.edit(), changed.terms);
    jobs.engine.send(id, event::Revised{changed.spec, changed.terms.time_limit});
  }
}

void Users::rerun_failed() {
  daemon::JobSystem& jobs = *world_.daemon;
  jobs.engine.take_in_all_tasks();
  const auto head = jobs.journal.recall(timeline_.pick(recent_));
  if (!head || !head->rules().is_submitted || head->parent != 0 || !jobs.slicer.is_idle()) return;
  const event::Revived revival{jobs.engine.latest_job(), timeline_.now().wall};
  const store::StoredContext context{
      head->uid, protocol::encode_record(Context{.umask = static_cast<int>(head->uid)})};
  bool has_revived = false;
  for (JobId id = head->id + head->sweep->tasks; id >= head->id + (head->is_sweep() ? 1 : 0);
       --id) {
    Job job = jobs.journal.recall(id).value();
    if (job.state() <= JobState::kSucceeded) continue;
    job.context = jobs.environments.share(context);
    std::optional<Job> sweep;
    if (head->is_sweep() && jobs.table.find(head->id) == nullptr) {
      sweep = *head;
      sweep->context = job.context;
    }
    promises_.on_revived(id);
    promises_.on_revived(head->id);
    jobs.engine.revive(std::move(job), std::move(sweep), revival);
    has_revived = true;
  }
  if (has_revived) jobs.gate.readmit(head->id);
}

void Users::drain_or_resume() {
  const auto outage = timeline_.one_in(4) ? std::optional(Outage()) : std::nullopt;
  const int index = static_cast<int>(timeline_.between(0, world_.gpus.count() - 1));
  world_.daemon->outages.set(FakeGpus::uuid_of(index), outage);
  world_.daemon->scheduler.reschedule();
}

void Users::use_outside() {
  const int index = static_cast<int>(timeline_.between(0, world_.gpus.count() - 1));
  const int pid = world_.kernel.spawn({.uid = 9, .gpus = {index}, .memory = 5 * kGiB});
  world_.kernel.end_after(timeline_.up_to(4s), pid, 0);
}

void Users::act() {
  constexpr size_t kLongQueue = 16;
  const int64_t roll = timeline_.between(0, 99);
  if (roll < 3) return use_outside();
  if (roll < 13) return host_.disturb_one();
  if (!world_.is_serving() || world_.gpus.gpus().empty()) return;
  if (roll < 17) return drain_or_resume();
  if (roll >= 95 && !recent_.empty()) return rerun_failed();
  const auto& jobs = world_.daemon->table.all();
  if (jobs.empty() || (roll >= 35 && jobs.size() < kLongQueue)) return roll < 70 ? submit() : run();
  const Job job = std::next(jobs.begin(), timeline_.between(0, std::ssize(jobs) - 1))->second;
  if (roll < 21) return update(job);
  if (job.has_lease() && timeline_.one_in(4))
    return world_.daemon->engine.send(job.id, event::RestartRequested{"its owner requeued it"});
  return roll < 27 ? adjust(job) : kill(job);
}

void Users::let_all_go() {
  daemon::JobSystem& jobs = *world_.daemon;
  for (const auto& [uuid, outage] : std::map(jobs.outages.all())) jobs.outages.set(uuid, {});
  std::vector<Job> held;
  for (const auto& [id, job] : jobs.table.all()) {
    if (job.terms.held) held.push_back(job);
  }
  for (Job& job : held) {
    job.terms.held = false;
    jobs.engine.send(job.id, event::Adjusted{job.terms, job.promoted});
  }
}

}  // namespace gl::simulation
