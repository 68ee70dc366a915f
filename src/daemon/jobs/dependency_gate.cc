#include "daemon/jobs/dependency_gate.h"

namespace gl::daemon {
namespace {

/// How long a user's next requests wait for the slices of their jobs.
constexpr Duration kSlicePatience = std::chrono::milliseconds(500);

JobId group_of(const Job& job) { return job.sweep_id != 0 ? job.sweep_id : job.id; }

void do_nothing() {}

/// Stored reasons are recognised by this, so it never changes.
constexpr std::string_view kCancelledStart = "its dependency, job ";

bool meets(JobState ended, Required need) {
  return need == Required::kEnd || (need == Required::kSuccess) == (ended == JobState::kSucceeded);
}

std::string unmet_reason(Dependency on, std::string_view how) {
  return on.need == Required::kFailure
             ? formatted("it was to run if job {} failed, and that job did not: {}", on.job, how)
             : formatted("{}{}, did not succeed: {}", kCancelledStart, on.job, how);
}

}  // namespace

bool was_cancelled_by_dependency(const Job& job) {
  return job.state() == JobState::kCancelled && job.attempt->reason.starts_with(kCancelledStart);
}

void DependencyGate::for_each(UserId owner, size_t count, const std::function<void(size_t)>& each,
                              const Callback& done) {
  size_t first = 0;
  for (; first < count && room_ > 0; ++first) {
    --room_;
    each(first);
  }
  if (first == count) return done();
  Backlog::Ticket ticket = tickets_[owner].lock();
  if (!ticket) backlog_.count(ticket, kSlicePatience, owner);
  tickets_[owner] = ticket;
  slicer_.post(Slicer::counting(
      count - first,
      [this, each, first, ticket](size_t i) {
        room_ = 1;
        each(first + i);
      },
      done));
}

void DependencyGate::for_each_member(JobId group, const std::function<void(JobId)>& each,
                                     const Callback& done) {
  const Job* job = table_.find(group);
  if (job == nullptr) return done();
  const bool is_sweep = job->is_sweep();
  for_each(
      job->uid, is_sweep ? job->sweep->tasks : 1,
      [each, first = is_sweep ? group + 1 : group](size_t i) {
        each(first + static_cast<JobId>(i));
      },
      done);
}

// ---- Taking jobs in

void DependencyGate::recover() {
  is_open_ = true;
  for (const auto& [id, job] : table_.leased()) {
    const Job* sweep = table_.find(job->sweep_id);
    if (sweep != nullptr && sweep->spec->plan.max_parallel > 0) slots_[sweep->id].taken.insert(id);
  }
  std::vector<JobId> ids;
  for (const auto& [id, job] : table_.all()) {
    if (job.sweep_id == 0 && job.is<Blocked, Summing>()) ids.push_back(id);
  }
  // Nobody is served yet, and the queue should be whole before anything starts.
  room_ = SIZE_MAX;
  for (const JobId id : ids) {
    // A booking whose time has passed ends as it is taken in, and its jobs with it.
    if (table_.find(id) != nullptr) take_in(id, do_nothing);
  }
}

void DependencyGate::admit(JobId id, const Callback& done) {
  // Nothing may let a task go before its sweep's conditions have been looked at.
  groups_[id] = std::make_shared<Group>(Group{id, 1});
  room_ = at_once_;
  for_each(
      table_.at(id).uid, table_.at(id).sweep->tasks,
      [this](size_t /*i*/) { engine_.take_in_task(); },
      [this, id, done] {
        if (table_.find(id) == nullptr) return done();
        room_ = at_once_;
        take_in(id, done);
      });
}

void DependencyGate::readmit(JobId id) {
  // A sweep that still waits for its conditions will let all of its tasks go together.
  const auto group = groups_.find(id);
  if (table_.find(id) == nullptr || (group != groups_.end() && !group->second->is_over)) return;
  room_ = at_once_;
  take_in(id, do_nothing);
}

void DependencyGate::take_in(JobId id, const Callback& done) {
  const Shared<Spec> spec = table_.at(id).spec;
  const Conditions& conditions = spec->conditions;
  // The count starts at 1, so that the group stays blocked until every dependency is looked at.
  const auto group = groups_[id] = std::make_shared<Group>(Group{id, 1});
  // Its reservation may have ended just before a restart, and then there is nothing to wait for.
  if (const JobId parent = table_.at(id).parent; parent != 0 && table_.find(parent) == nullptr)
    return meet_one(*group, done);
  if (conditions.begin_at && *conditions.begin_at > clock_.now().wall) {
    ++group->unmet;
    begin_times_.emplace(*conditions.begin_at, id);
    arm_begin_timer();
  }
  const auto look_at = [this, group, spec](size_t i) {
    depend(group, spec->conditions.dependency(i));
  };
  for_each(table_.at(id).uid, conditions.dependency_count(), look_at,
           [this, group, done] { meet_one(*group, done); });
}

void DependencyGate::depend(const std::shared_ptr<Group>& group, Dependency on) {
  if (group->is_over) return;
  if (table_.find(on.job) != nullptr) {
    std::vector<Edge>& edges = dependents_[on.job];
    // A long-running job would otherwise gather the edges of all who gave up waiting for it.
    if (edges.size() == edges.capacity()) {
      std::erase_if(edges, [](const Edge& edge) { return edge.dependent->is_over; });
      if (edges.size() > edges.capacity() / 2) edges.reserve(2 * edges.capacity());
    }
    edges.push_back({group, on.need});
    ++group->unmet;
    return;
  }
  if (on.need == Required::kEnd) return;
  // A dependency that has expired from the history met the need. Otherwise this job would have been
  // cancelled when the dependency ended.
  const auto state = journal_.state_of(on.job);
  if (state ? meets(*state, on.need) : state.error().code == Code::kNotFound) return;
  cancel(*group,
         unmet_reason(on, state ? name_of(*state) : std::string_view(state.error().message)));
}

// ---- Conditions that are met, or never will be

void DependencyGate::meet_one(Group& group, const Callback& done) {
  if (group.is_over || --group.unmet > 0) return done();
  const JobId id = group.id;
  groups_.erase(id);
  for_each_member(
      id, [this](JobId member) { consider(member); }, done);
}

// Never at once, so that a long chain of dependents is not one long event.
void DependencyGate::cancel(Group& group, const std::string& reason) {
  group.is_over = true;
  const size_t room = std::exchange(room_, 0);
  for_each_member(
      group.id,
      [this, reason](JobId member) {
        if (const Job* job = table_.find(member); job != nullptr && job->is_queued())
          engine_.stop(member, StopCause::kDependency, reason);
      },
      do_nothing);
  room_ = room;
}

void DependencyGate::begin_those_due() {
  room_ = at_once_;
  while (!begin_times_.empty() && begin_times_.begin()->first <= clock_.now().wall && room_ > 0) {
    const JobId id = begin_times_.extract(begin_times_.begin()).value().second;
    meet_one(*std::shared_ptr(groups_.at(id)), do_nothing);
  }
  arm_begin_timer();
}

void DependencyGate::arm_begin_timer() {
  if (!begin_times_.empty())
    begin_.after(begin_times_.begin()->first - clock_.now().wall, [this] { begin_those_due(); });
}

void DependencyGate::on_change(const JobChange& change) {
  const Job& job = change.job;
  if (change.kind == JobChange::kAdded && job.parent != 0 && job.rules().is_submitted)
    in_reservation_[job.parent].insert(group_of(job));
  if (change.kind == JobChange::kStarted || change.kind == JobChange::kEnded) consider_jobs_in(job);
  if (change.kind == JobChange::kEnded) return on_end(job);
  if (change.kind == JobChange::kAdjusted)
    return job.is_sweep() ? refit_slots(job) : consider(job.id);
  if (change.kind != JobChange::kRequeued) return;
  // A task that was running when its sweep was held is held now.
  const Job* sweep = table_.find(job.sweep_id);
  Terms terms = job.terms;
  terms.held = sweep != nullptr && sweep->terms.held;
  engine_.send(job.id, event::Adjusted{terms, job.promoted});
}

void DependencyGate::consider_jobs_in(const Job& reservation) {
  const auto inside = in_reservation_.find(reservation.id);
  if (inside == in_reservation_.end()) return;
  const auto ids =
      std::make_shared<std::vector<JobId>>(inside->second.begin(), inside->second.end());
  const auto consider_group = [this, ids](size_t i) {
    for_each_member((*ids)[i], [this](JobId member) { consider(member); }, do_nothing);
  };
  room_ = at_once_;
  for_each(reservation.uid, ids->size(), consider_group, do_nothing);
}

void DependencyGate::on_end(const Job& job) {
  if (const auto inside = in_reservation_.find(job.parent); inside != in_reservation_.end()) {
    inside->second.erase(job.id);
    if (inside->second.empty()) in_reservation_.erase(inside);
  }
  if (const auto own = groups_.extract(job.id)) {
    own.mapped()->is_over = true;
    begin_times_.erase({job.spec->conditions.begin_at.value_or(Duration()), job.id});
  }
  slots_.erase(job.id);
  if (const auto slots = slots_.find(job.sweep_id); slots != slots_.end()) {
    slots->second.taken.erase(job.id);
    slots->second.wanted.erase(job.id);
    hand_out_slots(job.sweep_id);
  }
  auto waiting = dependents_.extract(job.id);
  if (!waiting) return;
  const auto edges = std::make_shared<std::vector<Edge>>(std::move(waiting.mapped()));
  const auto follow = [this, edges, id = job.id, state = job.state()](size_t i) {
    const auto& [group, need] = (*edges)[i];
    if (group->is_over) return;
    if (!meets(state, need)) return cancel(*group, unmet_reason({id, need}, name_of(state)));
    meet_one(*group, do_nothing);
  };
  room_ = at_once_;
  for_each(job.uid, edges->size(), follow, do_nothing);
}

// ---- Letting jobs go

void DependencyGate::consider(JobId id) {
  const Job* job = table_.find(id);
  if (!is_open_ || job == nullptr || !job->is<Blocked, Waiting>() || job->rules().has_client)
    return;
  const Job* reservation = table_.find(job->parent);
  if (job->parent != 0 && reservation == nullptr) {
    return engine_.stop(id, StopCause::kOuterJob,
                        formatted("reservation {} ended before it could start", job->parent));
  }
  const bool is_free = !job->terms.held && !groups_.contains(group_of(*job)) && !veto_(*job) &&
                       (reservation == nullptr || reservation->is_at_work());
  const Job* sweep = table_.find(job->sweep_id);
  if (sweep == nullptr || sweep->spec->plan.max_parallel == 0)
    return engine_.send(id, is_free ? Event(event::Unblock{}) : event::Block{});

  Slots& slots = slots_[sweep->id];
  if (is_free && job->is<Waiting>() && slots.taken.contains(id) &&
      std::ssize(slots.taken) <= sweep->spec->plan.max_parallel)
    return;
  slots.taken.erase(id);
  slots.wanted.erase(id);
  if (is_free) slots.wanted.insert(id);
  engine_.send(id, event::Block{});
  hand_out_slots(sweep->id);
}

/// For a --max-parallel that may have changed. Slots that are new go out as tasks are considered.
void DependencyGate::refit_slots(const Job& sweep) {
  const int most = sweep.spec->plan.max_parallel;
  if (!is_open_ || most == 0) return (void)slots_.erase(sweep.id);
  std::set<JobId>& taken = slots_[sweep.id].taken;
  for (const auto& [id, job] : table_.leased()) {
    if (job->sweep_id == sweep.id) taken.insert(id);
  }
  if (std::ssize(taken) <= most) return;
  const auto last_first = std::make_shared<std::vector<JobId>>(taken.rbegin(), taken.rend());
  const auto take_back = [this, last_first](size_t i) {
    const Job* task = table_.find((*last_first)[i]);
    const auto slots = task != nullptr ? slots_.find(task->sweep_id) : slots_.end();
    if (slots == slots_.end() || !task->is<Waiting>() ||
        std::ssize(slots->second.taken) <= table_.at(task->sweep_id).spec->plan.max_parallel)
      return;
    slots->second.taken.erase(task->id);
    slots->second.wanted.insert(task->id);
    engine_.send(task->id, event::Block{});
  };
  room_ = at_once_;
  for_each(sweep.uid, last_first->size(), take_back, do_nothing);
}

void DependencyGate::hand_out_slots(JobId sweep) {
  Slots& slots = slots_.at(sweep);
  const int most = table_.at(sweep).spec->plan.max_parallel;
  // Only `update` frees many at once, and it has each task considered afterwards.
  for (size_t given = 0; given < kAtOnce && std::ssize(slots.taken) < most && !slots.wanted.empty();
       ++given) {
    const JobId id = slots.wanted.extract(slots.wanted.begin()).value();
    slots.taken.insert(id);
    engine_.send(id, event::Unblock{});
  }
}

std::string DependencyGate::obstacle(const Job& job) const {
  if (job.terms.held) {
    const Job* sweep = table_.find(job.sweep_id);
    return formatted("it is held; 'gpuq release {}' lets it go",
                     sweep != nullptr && sweep->terms.held ? sweep->id : job.id);
  }
  const auto group = groups_.find(group_of(job));
  if (group != groups_.end()) {
    if (group->second->is_over) return std::string(kDependencyFailed);
    const auto& [after, after_any, begin_at, after_failure] = job.spec->conditions;
    for (const auto& [ids, goal] :
         {std::pair{&after, "succeed"}, {&after_any, "end"}, {&after_failure, "fail"}}) {
      for (const JobId id : *ids) {
        if (table_.find(id) != nullptr)
          return formatted("its dependency, job {}, has yet to {}", id, goal);
      }
    }
    if (begin_at && begin_times_.contains({*begin_at, group->first})) {
      const Duration left = std::max(*begin_at - clock_.now().wall, Duration::zero());
      return formatted("it is {}to begin in {}", job.is_booking() ? "booked " : "",
                       format_duration(left));
    }
  }
  if (const Job* reservation = table_.find(job.parent);
      reservation != nullptr && !reservation->is_at_work()) {
    return formatted("reservation {} {}", job.parent,
                     reservation->is_queued() ? "has yet to begin" : "is ending");
  }
  const auto slots = slots_.find(job.sweep_id);
  if (slots == slots_.end() || !slots->second.wanted.contains(job.id)) return "";
  return formatted("sweep {} runs at most {} at once", job.sweep_id,
                   counted(table_.at(job.sweep_id).spec->plan.max_parallel, "task"));
}

}  // namespace gl::daemon
