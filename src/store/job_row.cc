#include "store/job_row.h"

#include "store/columns.h"
#include "store/stored_status.h"

namespace gl::store {
namespace {

/// A request's field has a column of its own name, except for these.
const char* column_for(const char* field) {
  static constexpr auto kOtherNames =
      std::to_array<std::pair<std::string_view, const char*>>({{"key", "submit_key"},
                                                               {"warn_before_s", "warn_before_ms"},
                                                               {"grace_s", "grace_ms"},
                                                               {"after", "after_success"},
                                                               {"begin_at", "begin_at_ms"},
                                                               {"array", "plan_array"},
                                                               {"params", "plan_params"},
                                                               {"time_limit_s", "time_limit_ms"}});
  for (const auto& [name, column] : kOtherNames) {
    if (name == field) return column;
  }
  return field;
}

/// The lines of a sweep's file and a batch script have tables of their own, as a job's row is
/// written at each change. Returns what reads such a field, and null for one that has a column.
const char* kept_apart(std::string_view field) {
  if (field == "commands")
    return "CASE WHEN tasks > 0 THEN (SELECT lines FROM sweep_lines WHERE job = jobs.id) END";
  if (field == "batch_script")
    return "CASE WHEN batch THEN (SELECT script FROM batch_scripts WHERE job = jobs.id) END";
  return nullptr;
}

/// Every column except those of the spec, which follow these.
void each_column(auto& job, auto& status, auto& attempt, auto& sweep, auto&& column) {
  column("id", job.id);
  column("parent", job.parent);
  column("kind", job.kind);
  column("uid", job.uid);
  column("submitted_at_ms", job.submitted_at);
  column("default_limit", job.has_default_limit);
  column("promoted", job.promoted);
  column("context", job.context);
  column("sweep", job.sweep_id);
  column("task_index", job.task.index);
  column("task_params", job.task.params);
  column("own_spec", job.has_own_spec);
  each_terms_field(job.terms, Scope::kSubmit, column);

  column("state", status.state);
  column("phase", status.phase);
  column("ended_at_ms", status.ended_at);
  column("kill_due_ms", status.kill_due);
  column("owes_sigterm", status.owes_sigterm);
  column("put_back", status.requeues);
  column("killed", status.is_final);
  column("restarts", status.restarts);

  column("attempt", attempt.number);
  column("preemptions", attempt.carried.preemptions);
  column("requeues", attempt.carried.requeues);
  column("before_rerun", attempt.carried.before_rerun);
  column("behind", attempt.carried.behind);
  column("requeued_at_ms", attempt.carried.requeued_at);
  column("booked_gpus", attempt.carried.booked);
  column("was_used", attempt.carried.was_used);
  column("started_at_ms", attempt.started_at);
  column("gpus", attempt.gpus);
  column("port", attempt.port);
  column("fenced", attempt.fenced);
  column("output_path", attempt.output_path);
  column("peak_memory_bytes", attempt.usage.peak_memory);
  column("utilization_sum", attempt.usage.utilization_sum);
  column("utilization_samples", attempt.usage.samples);
  column("cores", attempt.cores);
  column("cpu_time_ms", attempt.host_usage.cpu_time);
  column("peak_cpu", attempt.host_usage.peak_cpu);
  column("peak_ram_bytes", attempt.host_usage.peak_ram);
  column("outcome", attempt.outcome);
  column("exit_code", attempt.exit_code);
  column("reason", attempt.reason);
  column("preempted", attempt.preempted);
  column("signalled_at_ms", attempt.signalled_at);
  column("warned", attempt.warned);
  column("limit_notified", attempt.limit_notified);
  column("started_steady_ms", attempt.started_steady);
  column("limit_due_ms", attempt.limit_due);
  column("outer_due_ms", attempt.outer_due);
  column("supervisor_pid", attempt.supervisor.pid);
  column("supervisor_start", attempt.supervisor.start_ticks);
  column("process_pid", attempt.process.pid);
  column("process_start", attempt.process.start_ticks);
  column("awaited", attempt.awaited);
  column("cgroup", attempt.cgroup);
  column("mark", attempt.mark);
  column("guests", attempt.external_tasks);

  column("tasks", sweep.tasks);
  column("tasks_ended", sweep.ended);
  column("tasks_succeeded", sweep.succeeded);
  column("first_failure", sweep.first_failure);
  column("implicit_tasks", sweep.has_implicit_tasks);
}

void each_column_of(const Job& job, auto&& column) {
  const StoredStatus status = stored_status_of(job);
  each_column(job, status, *job.attempt, *job.sweep, column);
  each_spec_field(*job.spec, Scope::kSubmit, column);
}

/// A task shares the spec of `previous`, if that is of the same sweep and neither has its own.
Result<Job> read_job(const Statement& row, const Job* previous) {
  Job job;
  StoredStatus status;
  Attempt attempt;
  Sweep sweep;
  int column = 0;
  const char* damaged = nullptr;
  const auto read = [&](const char* name, auto& value) {
    if (!read_value(row, column++, value)) damaged = name;
  };
  each_column(job, status, attempt, sweep, read);
  if (previous != nullptr && job.sweep_id != 0 && job.sweep_id == previous->sweep_id &&
      !job.has_own_spec && !previous->has_own_spec) {
    job.spec = previous->spec;
  } else {
    each_spec_field(job.spec.edit(), Scope::kSubmit, read);
  }
  if (damaged != nullptr) return fail(Code::kStorage, "job {} has a damaged {}", job.id, damaged);
  if (status.requeues) attempt.sequel = Sequel::kRequeue;
  if (status.restarts) attempt.sequel = Sequel::kRestart;
  if (status.is_final) attempt.sequel = Sequel::kEnd;
  // Most of a long queue has neither, and then they take no memory.
  if (attempt != *job.attempt) job.attempt.edit() = std::move(attempt);
  if (sweep != *job.sweep) job.sweep.edit() = sweep;
  job.status = status_from(status, job);
  return job;
}

void each_attempt_column(auto& attempt, auto&& column) {
  column(attempt.number);
  column(attempt.state);
  column(attempt.exit_code);
  column(attempt.reason);
  column(attempt.gpus);
  column(attempt.started_at);
  column(attempt.ended_at);
}

}  // namespace

Strings job_columns() {
  Strings names;
  each_column_of(Job(), [&](const char* name, const auto& /*value*/) {
    if (kept_apart(name) == nullptr) names.emplace_back(column_for(name));
  });
  return names;
}

std::string save_job_sql() {
  const Strings names = job_columns();
  return formatted("INSERT OR REPLACE INTO jobs ([{}]) VALUES ({})", join(names, "],["),
                   join(Strings(names.size(), "?"), ","));
}

void bind_job(Statement& statement, const Job& job) {
  each_column_of(job, [&](const char* name, const auto& value) {
    if (kept_apart(name) == nullptr) bind_value(statement, value);
  });
}

std::string select_jobs_sql(std::string_view condition) {
  Strings values;
  each_column_of(Job(), [&](const char* name, const auto& /*value*/) {
    const char* apart = kept_apart(name);
    values.push_back(apart != nullptr ? apart : formatted("[{}]", column_for(name)));
  });
  return formatted("SELECT {} FROM jobs WHERE {}", join(values, ","), condition);
}

Result<std::vector<Job>> read_jobs(Statement& query, size_t most) {
  Result<std::vector<Job>> jobs;
  // Read to the end even after a damaged row, which leaves the statement ready for reuse.
  while (!jobs || jobs->size() < most) {
    const auto row = query.next_row();
    if (!row) return pass_on(row);
    if (!*row) break;
    auto job = read_job(query, jobs && !jobs->empty() ? &jobs->back() : nullptr);
    if (!job) jobs = pass_on(job);
    if (jobs) jobs->push_back(std::move(*job));
  }
  return jobs;
}

void bind_attempt(Statement& statement, const PastAttempt& attempt) {
  each_attempt_column(attempt, [&](const auto& value) { bind_value(statement, value); });
}

PastAttempt read_attempt(const Statement& row) {
  PastAttempt attempt;
  int column = 1;
  each_attempt_column(attempt, [&](auto& value) { read_value(row, column++, value); });
  return attempt;
}

}  // namespace gl::store
