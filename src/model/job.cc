#include "model/job.h"

#include <algorithm>

#include "model/sweep_plan.h"

namespace gl {

bool Job::is_announced() const {
  const auto* arriving = std::get_if<Arriving>(&status);
  return arriving == nullptr || arriving->is_return;
}

JobState Job::state() const {
  if (const auto* ended = std::get_if<Ended>(&status)) return ended->state;
  return is_queued() || (is<Summing>() && !attempt->started_at) ? JobState::kQueued
                                                                : JobState::kRunning;
}

Phase Job::phase() const {
  if (is<Settling>()) return Phase::kSettling;
  if (is<Lingering>()) return Phase::kLeftovers;
  if (is<Stopping>()) return Phase::kStopping;
  return is<Releasing>() ? Phase::kReleasing : Phase::kCommand;
}

std::optional<Duration> Job::ended_at() const {
  const auto* ended = std::get_if<Ended>(&status);
  return ended != nullptr ? std::optional(ended->at.wall) : std::nullopt;
}

std::pair<Duration, Duration> Job::booked_time() const {
  const Duration begin = spec->conditions.begin_at.value_or(submitted_at);
  return {begin, begin + terms.time_limit.value_or(Duration())};
}

bool Job::has_booked(const std::string& uuid) const {
  const Strings& booked = attempt->carried.booked;
  return std::find(booked.begin(), booked.end(), uuid) != booked.end();
}

bool Job::has_gpu(const std::string& uuid) const {
  return std::any_of(attempt->gpus.begin(), attempt->gpus.end(),
                     [&](const GpuNames& own) { return own.uuid == uuid; });
}

std::vector<Job> make_tasks(const Job& sweep, std::vector<Task> points) {
  Job task{.id = sweep.id,
           .parent = sweep.parent,
           .kind = JobKind::kBackground,
           .uid = sweep.uid,
           .spec = sweep.spec,
           .terms = sweep.terms,
           .submitted_at = sweep.submitted_at,
           .has_default_limit = sweep.has_default_limit,
           .context = sweep.context,
           .sweep_id = sweep.id,
           .has_own_spec = !sweep.spec->plan.commands.empty(),
           .first_reading = sweep.first_reading};
  task.spec.edit().plan = {};
  std::string().swap(task.spec.edit().script.batch.text);  // Which also frees it.
  task.spec.edit().key.clear();
  std::vector<Job> tasks;
  tasks.reserve(points.size());
  for (Task& point : points) {
    ++task.id;
    Job& added = tasks.emplace_back(task);
    if (added.has_own_spec) take_command(sweep.spec->plan, point, added.spec.edit());
    added.task = std::move(point);
  }
  return tasks;
}

}  // namespace gl
