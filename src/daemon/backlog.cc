#include "daemon/backlog.h"

#include "os/clock.h"
namespace gl::daemon {

void Backlog::recover() {
  for (const JobId id : ledger_.running()) {
    const LiveJob& job = ledger_.jobs().at(id);
    if (job.sweep != 0) turns_[job.sweep].taken.insert(id);
  }
  for (auto& [id, job] : ledger_.jobs()) {
    if (!job.has_client() && job.kind != JobKind::kSweep && job.state == JobState::kQueued)
      admit(job);
  }
}

void Backlog::admit(LiveJob& job) {
  for (const JobId id : job.spec->conditions.after) depend(job, id, true);
  for (const JobId id : job.spec->conditions.after_any) depend(job, id, false);
  if (const auto& begin_at = job.spec->conditions.begin_at; begin_at > os::wall_time()) {
    begin_times_.emplace(*begin_at, job.id);
    begin_those_due();
  }
  consider(job);
}

void Backlog::depend(LiveJob& job, JobId on, bool needs_success) {
  if (ledger_.find(on) != nullptr) {
    dependents_[on].push_back({job.id, needs_success});
    ++job.unmet_dependencies;
    return;
  }
  // One that has expired from the history succeeded, or this job would have been cancelled then.
  const auto ended = ledger_.recall(on);
  if (!needs_success ||
      (ended ? ended->state == JobState::kSucceeded : ended.error().code == Code::kNotFound))
    return;
  doom(job, on, ended ? std::string(name_of(ended->state)) : ended.error().message);
}

// From the loop, so that a long chain of dependents does not recurse.
void Backlog::doom(LiveJob& job, JobId dependency, std::string_view how) {
  ++job.unmet_dependencies;
  loop_.post([this, handle = job.handle(),
              reason = formatted("its dependency, job {}, did not succeed: {}", dependency, how)] {
    if (LiveJob* still = ledger_.find(handle))
      lifecycle_.stop(*still, JobState::kCancelled, reason);
  });
}

void Backlog::consider(LiveJob& job) {
  if (job.state != JobState::kQueued) return;
  const bool free =
      !job.terms.held && job.unmet_dependencies == 0 &&
      !begin_times_.contains({job.spec->conditions.begin_at.value_or(Duration()), job.id}) &&
      !stalls_.holds_back(job);
  const LiveJob* sweep = ledger_.find(job.sweep);
  if (sweep == nullptr || sweep->spec->plan.max_parallel == 0) {
    ledger_.set_in_line(job, free);
  } else {
    Ordering& turns = turns_[job.sweep];
    ledger_.set_in_line(job, false);
    turns.taken.erase(job.id);
    turns.wanted.erase(job.id);
    if (free) turns.wanted.insert(job.id);
    hand_out_turns(*sweep);
  }
  on_ready_();
}

void Backlog::hand_out_turns(const Job& sweep) {
  Ordering& turns = turns_[sweep.id];
  while (std::ssize(turns.taken) < sweep.spec->plan.max_parallel && !turns.wanted.empty()) {
    const JobId id = turns.wanted.extract(turns.wanted.begin()).value();
    turns.taken.insert(id);
    ledger_.set_in_line(ledger_.jobs().at(id), true);
  }
}

void Backlog::requeue(LiveJob& job) {
  const LiveJob* sweep = ledger_.find(job.sweep);
  set_held(job, sweep != nullptr && sweep->terms.held);
}

void Backlog::set_held(LiveJob& job, bool held) {
  job.terms.held = held;
  ledger_.save_later(job);
  if (job.kind != JobKind::kSweep) consider(job);
}

void Backlog::begin_those_due() {
  const Duration now = os::wall_time();
  while (!begin_times_.empty() && begin_times_.begin()->first <= now) {
    const JobId id = begin_times_.extract(begin_times_.begin()).value().second;
    if (LiveJob* job = ledger_.find(id)) consider(*job);
  }
  if (!begin_times_.empty())
    begin_.after(begin_times_.begin()->first - now, [this] { begin_those_due(); });
}

const Job* Backlog::on_start(const Job& job) {
  LiveJob* sweep = ledger_.find(job.sweep);
  if (sweep == nullptr || sweep->started_at) return nullptr;
  sweep->state = JobState::kRunning;
  sweep->started_at = job.started_at;
  ledger_.save_later(*sweep);
  return sweep;
}

void Backlog::on_end(const Job& job) {
  if (job.spec->conditions.begin_at) begin_times_.erase({*job.spec->conditions.begin_at, job.id});
  if (auto waiting = dependents_.extract(job.id)) {
    for (const Dependent& dependent : waiting.mapped()) {
      LiveJob* next = ledger_.find(dependent.id);
      if (next == nullptr) continue;
      --next->unmet_dependencies;
      if (dependent.needs_success && job.state != JobState::kSucceeded)
        doom(*next, job.id, name_of(job.state));
      consider(*next);
    }
  }
  if (job.sweep != 0) count_in_sweep(job);
}

void Backlog::count_in_sweep(const Job& task) {
  LiveJob* sweep = ledger_.find(task.sweep);
  if (sweep == nullptr) return;
  ++sweep->tasks_ended;
  if (task.state == JobState::kSucceeded) {
    ++sweep->tasks_succeeded;
  } else if (sweep->first_failure == 0 || task.id < sweep->first_failure) {
    sweep->first_failure = task.id;
    sweep->outcome = task.state;
    sweep->exit_code = task.exit_code;
  }
  if (sweep->tasks_ended < sweep->tasks) {
    turns_[sweep->id].taken.erase(task.id);
    turns_[sweep->id].wanted.erase(task.id);
    hand_out_turns(*sweep);
    return ledger_.save_later(*sweep);
  }

  turns_.erase(sweep->id);
  sweep->reason =
      formatted("{} of {} succeeded", sweep->tasks_succeeded, counted(sweep->tasks, "task"));
  if (sweep->first_failure != 0) {
    sweep->reason += formatted("; the first that did not is job {}", sweep->first_failure);
  } else {
    sweep->outcome = JobState::kSucceeded;
    sweep->exit_code = 0;
  }
  lifecycle_.end(*sweep);
}

std::vector<JobId> Backlog::tasks_of(const Job& sweep) const {
  std::vector<JobId> ids;
  for (JobId id = sweep.id + 1; id <= sweep.id + sweep.tasks; ++id) {
    if (ledger_.find(id) != nullptr) ids.push_back(id);
  }
  return ids;
}

std::string Backlog::obstacle(const LiveJob& job) const {
  if (job.terms.held) return formatted("it is held; 'gpuq release {}' lets it go", job.id);
  for (const auto& [ids, goal] : {std::pair{&job.spec->conditions.after, "succeed"},
                                  {&job.spec->conditions.after_any, "end"}}) {
    for (const JobId id : *ids) {
      if (ledger_.find(id) != nullptr)
        return formatted("its dependency, job {}, has yet to {}", id, goal);
    }
  }
  if (const auto& begin_at = job.spec->conditions.begin_at; begin_at > os::wall_time()) {
    return formatted("it is to begin in {}", format_duration(*begin_at - os::wall_time()));
  }
  if (std::string stall = stalls_.reason_for(job); !stall.empty()) return stall;
  const LiveJob* sweep = ledger_.find(job.sweep);
  if (sweep == nullptr) return "its dependency did not succeed";
  return formatted("sweep {} runs at most {} at once", sweep->id,
                   counted(sweep->spec->plan.max_parallel, "task"));
}

}  // namespace gl::daemon
