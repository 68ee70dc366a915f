#include "store/job_row.h"

#include <algorithm>
#include <type_traits>

namespace gl::store {
namespace {

void each_column(auto& job, auto&& column) {
  column("id", job.id);
  column("parent", job.parent);
  column("kind", job.kind);
  column("uid", job.uid);
  column("priority", job.terms.priority);
  column("promoted", job.promoted);
  column("time_limit_ms", job.terms.time_limit);
  column("state", job.state);
  column("phase", job.phase);
  column("outcome", job.outcome);
  column("exit_code", job.exit_code);
  column("reason", job.reason);
  column("gpus", job.gpus);
  column("port", job.port);
  column("fenced", job.fenced);
  column("submitted_at_ms", job.submitted_at);
  column("started_at_ms", job.started_at);
  column("ended_at_ms", job.ended_at);
  column("limit_due_ms", job.limit_due);
  column("kill_due_ms", job.kill_due);
  column("supervisor_pid", job.supervisor.pid);
  column("supervisor_start", job.supervisor.start_ticks);
  column("process_pid", job.process.pid);
  column("process_start", job.process.start_ticks);
  column("cgroup", job.cgroup);
  column("mark", job.mark);
  column("guests", job.guests);
  column("put_back", job.put_back);
  column("killed", job.killed);
  column("warned", job.warned);
  column("limit_notified", job.limit_notified);
  column("peak_memory_bytes", job.usage.peak_memory);
  column("utilization_sum", job.usage.utilization_sum);
  column("utilization_samples", job.usage.samples);
  column("output_path", job.output_path);

  column("held", job.terms.held);
  column("context", job.context);

  column("attempt", job.attempt);
  column("sweep", job.sweep);
  column("task_index", job.task.index);
  column("task_params", job.task.params);
  column("tasks", job.tasks);
  column("tasks_ended", job.tasks_ended);
  column("tasks_succeeded", job.tasks_succeeded);
  column("first_failure", job.first_failure);
}

/// These follow the others.
void each_spec_column(auto& spec, auto&& column) {
  column("name", spec.name);
  column("command", spec.command);
  column("count", spec.gpus.count);
  column("ids", spec.gpus.ids);
  column("within", spec.gpus.within);
  column("memory_bytes", spec.gpus.memory);
  column("share", spec.gpus.share);
  column("model", spec.gpus.model);
  column("mig", spec.gpus.mig);
  column("agent", spec.agent);
  column("leftovers", spec.leftovers);
  column("warn_signal", spec.warning.signal);
  column("warn_before_ms", spec.warning.before);
  column("arguments", spec.script.arguments);
  column("shell", spec.script.shell);
  column("variables", spec.script.variables);
  column("directory", spec.script.directory);
  column("output", spec.script.output);
  column("interactive", spec.script.interactive);
  column("submit_key", spec.key);
  column("email", spec.email);
  column("retries", spec.retries);
  column("after_success", spec.conditions.after);
  column("after_any", spec.conditions.after_any);
  column("begin_at_ms", spec.conditions.begin_at);
  column("plan_array", spec.plan.array);
  column("plan_params", spec.plan.params);
  column("max_parallel", spec.plan.max_parallel);
}

Strings column_names() {
  Strings names;
  const Job any;
  const auto add = [&](const char* name, const auto& /*value*/) { names.emplace_back(name); };
  each_column(any, add);
  each_spec_column(*any.spec, add);
  return names;
}

// In a list of texts each ends with NUL, ids have commas between them, and each GPU has a line
// with tabs between its names.

std::string pack(const Strings& texts) {
  std::string packed;
  for (const std::string& text : texts) packed.append(text).push_back('\0');
  return packed;
}

Strings unpack(const std::string& packed) {
  Strings texts;
  for (size_t at = 0; at < packed.size(); at += texts.back().size() + 1)
    texts.emplace_back(&packed[at]);
  return texts;
}

/// Under WSL a GPU has no device file, and may have no address.
constexpr const char* kNoName = "-";

std::string gpu_line(const GpuNames& gpu) {
  const auto cell = [](const std::string& name) { return name.empty() ? kNoName : name; };
  return formatted("{}\t{}\t{}\t{}\t{}", gpu.index, gpu.uuid, gpu.minor, cell(gpu.pci),
                   cell(gpu.path));
}

bool read_gpus(const std::string& text, std::vector<GpuNames>& gpus) {
  for (const std::string& line : split(text, "\n")) {
    Strings names = split(line, "\t");
    if (names.size() != 5) return false;
    std::replace(names.begin(), names.end(), std::string(kNoName), std::string());
    gpus.push_back({to_integer<int>(names[0]).value_or(0), names[1],
                    to_integer<int>(names[2]).value_or(0), names[3], names[4]});
  }
  return true;
}

template <typename T>
void bind_value(Statement& statement, const T& value) {
  if constexpr (std::is_integral_v<T>) {
    statement.bind(static_cast<int64_t>(value));
  } else if constexpr (std::is_enum_v<T>) {
    statement.bind(name_of(value));
  } else if constexpr (std::is_same_v<T, Duration>) {
    statement.bind(value.count());
  } else if constexpr (std::is_same_v<T, std::string>) {
    statement.bind(value);
  } else if constexpr (std::is_same_v<T, Strings>) {
    statement.bind(pack(value));
  } else if constexpr (std::is_same_v<T, std::vector<JobId>>) {
    statement.bind(comma_list(value));
  } else if constexpr (std::is_same_v<T, std::vector<GpuNames>>) {
    statement.bind(join(value, "\n", gpu_line));
  } else if (value) {
    bind_value(statement, *value);
  } else {
    statement.bind_null();
  }
}

template <typename T>
bool read_value(const Statement& row, int column, T& value) {
  if constexpr (std::is_integral_v<T> || std::is_same_v<T, Duration>) {
    value = static_cast<T>(row.integer(column));
  } else if constexpr (std::is_enum_v<T>) {
    const auto known = from_name<T>(row.text(column));
    if (!known) return false;
    value = *known;
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = row.text(column);
  } else if constexpr (std::is_same_v<T, Strings>) {
    value = unpack(row.text(column));
  } else if constexpr (std::is_same_v<T, std::vector<JobId>>) {
    for (const std::string& id : split(row.text(column), ","))
      value.push_back(to_integer<JobId>(id).value_or(0));
  } else if constexpr (std::is_same_v<T, std::vector<GpuNames>>) {
    return read_gpus(row.text(column), value);
  } else if (!row.is_null(column)) {
    return read_value(row, column, value.emplace());
  }
  return true;
}

}  // namespace

std::string save_job_sql() {
  const Strings names = column_names();
  return formatted("INSERT OR REPLACE INTO jobs ({}) VALUES ({})", join(names, ","),
                   join(Strings(names.size(), "?"), ","));
}

void bind_job(Statement& statement, const Job& job) {
  const auto bind = [&](const char* /*name*/, const auto& value) { bind_value(statement, value); };
  each_column(job, bind);
  each_spec_column(*job.spec, bind);
}

std::string select_jobs_sql(std::string_view condition) {
  return formatted("SELECT {} FROM jobs WHERE {}", join(column_names(), ","), condition);
}

Result<Job> read_job(const Statement& row, const Job* previous) {
  Job job;
  int column = 0;
  const char* damaged = nullptr;
  const auto read = [&](const char* name, auto& value) {
    if (!read_value(row, column++, value)) damaged = name;
  };
  each_column(job, read);
  if (previous != nullptr && job.sweep != 0 && job.sweep == previous->sweep) {
    job.spec = previous->spec;
  } else {
    each_spec_column(job.spec.edit(), read);
  }
  if (damaged != nullptr) return fail(Code::kStorage, "job {} has a damaged {}", job.id, damaged);
  return job;
}

}  // namespace gl::store
