#include "daemon/requests/bulk_change.h"
#include "daemon/requests/submit_checks.h"

namespace gl::daemon {
namespace {

class Update {
 public:
  Update(const Changing& with, const Call& call, const RequestChange& change)
      : with_(with), change_(change), reviser_(with.admission, call.config, change) {}

  Result<> check(const Job& job) {
    named_ = job.id;
    if (auto active = check_active(job); !active) return active;
    if (!job.rules().is_ours)
      return fail(Code::kUsage, "job {} is Grid Engine's; change it with qalter", job.id);
    if (change_.max_parallel && !job.is_sweep()) {
      return fail(Code::kUsage, "--max-parallel is for a sweep, and job {} is {}", job.id,
                  job.sweep_id != 0 ? formatted("a task of sweep {}", job.sweep_id) : "not one");
    }
    if (const auto task = with_.table.all().upper_bound(job.id);
        change_.count && task != with_.table.all().end() && task->second.sweep_id == job.id) {
      Job changed = job;
      change_.apply_to(changed.spec.edit(), changed.terms);
      if (auto fits = check_placeholders(changed, task->second.task); !fits) return fits;
    }
    const auto revised = revise(job);
    return revised ? Result<>() : pass_on(revised);
  }

  Result<> apply(const Job& job) {
    const bool is_task_of_named = job.id != named_;
    if (is_task_of_named && job.has_lease() && changes_needs()) {
      ++left_running_;
      return {};
    }
    if (is_task_of_named && !changes_needs() && !change_.name) {
      with_.gate.consider(job.id);
      return {};
    }
    const auto revised = revise(job);
    if (!revised) return pass_on(revised);
    went_back_ = went_back_ || (job.is_queued() && asks_for_more_gpus(*revised->spec, *job.spec));
    with_.engine.send(job.id, event::Revised{revised->spec, revised->terms.time_limit,
                                             revised->has_default_limit});
    return {};
  }

  [[nodiscard]] Strings notes() const {
    Strings notes;
    if (went_back_) notes.emplace_back("with more GPUs, it goes behind the jobs that wait now");
    if (left_running_ > 0)
      notes.push_back(
          formatted("{} had started, and went on as before", counted(left_running_, "task")));
    return notes;
  }

 private:
  [[nodiscard]] bool changes_needs() const { return change_.has_resources() || change_.time_limit; }

  Result<Job> revise(Job job) {
    const bool is_open_to_change = job.rules().is_submitted && !job.has_lease();
    if (is_open_to_change && changes_needs()) return reviser_.revise(std::move(job));
    if (change_.has_resources()) {
      return fail(Code::kUsage, "job {} {}, so only its --time and --name can change; {}", job.id,
                  job.has_lease() ? "is already running" : "was not submitted",
                  job.rules().is_submitted ? "kill it, and rerun it with those options"
                                           : "kill it, and ask again");
    }
    if (change_.time_limit) {
      if (auto lower = check_lower_limit(job, *change_.time_limit); !lower) return pass_on(lower);
      job.has_default_limit = false;
    }
    change_.apply_to(job.spec.edit(), job.terms);
    if (auto fits = check_names(*job.spec); !fits) return pass_on(fits);
    return job;
  }

  /// More time can break a promise, which is for `extend` to judge.
  Result<> check_lower_limit(const Job& job, Duration limit) const {
    if (job.is_ending()) return fail(Code::kUsage, "job {} is already ending", job.id);
    if (limit > job.terms.time_limit.value_or(kLongestDuration)) {
      const Duration now_has = job.terms.time_limit.value_or(Duration());
      return fail(
          Code::kUsage,
          "job {} has {}, which update can only lower now; 'gpuq extend {} {}' asks for more",
          job.id, format_duration(now_has), job.id, format_duration(limit - now_has));
    }
    const Moment now = with_.clock.now();
    const Duration used = job.is_booking() && job.has_lease()
                              ? now.wall - job.booked_time().first
                              : now.steady - job.attempt->started_steady.value_or(now.steady);
    if (limit > used) return {};
    return fail(Code::kUsage,
                "job {} has run for {}, so --time {} would stop it at once; the limit counts from "
                "its start",
                job.id, format_duration(used), format_duration(limit));
  }

  const Changing& with_;
  RequestChange change_;
  Reviser reviser_;
  JobId named_ = 0;
  size_t left_running_ = 0;
  bool went_back_ = false;
};

}  // namespace

Result<> handle(const Changing& with, const Call& call, const protocol::UpdateRequest& request) {
  if (request.change == RequestChange() || request.change.snapshot) {
    return fail(
        Code::kUsage,
        "nothing to change; give --gpus, --memory, --cpus, --ram, --time, --max-parallel or "
        "--name");
  }
  if (request.change.max_parallel.value_or(0) < 0)
    return fail(Code::kUsage, "--max-parallel must be 0, for no limit, or more");
  if (request.change.time_limit && request.change.time_limit <= Duration::zero())
    return fail(Code::kUsage, "a time limit must be above zero");
  with.admission.when_ready(call, 0, [&with, call, request] {
    const auto update = std::make_shared<Update>(with, call, request.change);
    return change_each(with, call,
                       {.ids = request.jobs,
                        .any_user = request.any_user,
                        .check = [update](const Job& job) { return update->check(job); },
                        .apply = [update](const Job& job) { return update->apply(job); },
                        .notes = [update] { return update->notes(); }});
  });
  return {};
}

}  // namespace gl::daemon
