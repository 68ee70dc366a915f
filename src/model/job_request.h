// The one description of what a job asks for. The command line fills it in, the wire and the store
// carry it, `show` prints it, `rerun` sends it again, and the Slurm back end translates it.
// CONTRIBUTING.md shows how to add to it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/gpu_request.h"
#include "model/host.h"

namespace gl {

using JobId = int64_t;

/// The most that --retries and --requeue each allow.
constexpr int kMostAttempts = 100;

/// Of `Spec::command`.
constexpr size_t kLongestCommandText = 4096;

/// What happens to processes that outlive the command.
enum class Leftovers { kKeepOnSuccess, kKeep, kStop };

constexpr auto names_of(Leftovers /*unused*/) {
  return std::to_array<std::string_view>({"auto", "keep", "stop"});
}

/// Which of a job's processes get a signal.
enum class SignalTarget {
  kPrograms,  ///< Those that have a handler for it.
  kTasks,     ///< Those that `srun` has started.
  kCommand,   ///< Its first process.
  kAll,
};

constexpr auto names_of(SignalTarget /*unused*/) {
  return std::to_array<std::string_view>({"programs", "tasks", "command", "all"});
}

/// A signal ahead of the time limit. With signal 0 there is none.
struct Warning {
  int signal = 0;
  Duration before{};
  SignalTarget target = SignalTarget::kPrograms;
  bool operator==(const Warning&) const = default;
};

/// A copy of a git working tree, which the client has made. With no folder there is none.
struct Snapshot {
  std::string folder;  ///< The top of the copy.
  std::string commit;
  bool uncommitted = false;  ///< The working tree differed from the commit.
  bool operator==(const Snapshot&) const = default;
};

/// When a job may begin again from the top, apart from --retries, --requeue and preemption.
enum class Restart { kOnRequest, kForbidden, kAlsoAfterReboot };

constexpr auto names_of(Restart /*unused*/) {
  return std::to_array<std::string_view>({"on_request", "forbidden", "also_after_reboot"});
}

/// What `sbatch` adds to a script. The first of its `arguments` then only names it, and its
/// `output` is a file pattern of Slurm's.
struct Batch {
  bool is_given = false;
  std::string text;    ///< The script as it was submitted. A task's is with its sweep alone.
  std::string errors;  ///< A file pattern, if errors do not go with the output.
  bool appends = false;
  Restart restart = Restart::kOnRequest;
  bool mails_success = true;
  bool operator==(const Batch&) const = default;
};

/// What a background job runs. Its texts may hold placeholders.
struct Script {
  Strings arguments;
  bool shell = false;  ///< The one argument is a line for bash.
  Strings variables;   ///< NAME=VALUE. `run` sets its own, and gives the daemon only their names.
  std::string directory;
  std::string output;  ///< A file that takes the place of the logs.
  bool interactive = false;
  Snapshot snapshot;
  Batch batch;
  bool operator==(const Script&) const = default;
  [[nodiscard]] bool is_batch() const { return batch.is_given; }
};

/// How a job that another depends on must end.
enum class Required { kSuccess, kEnd, kFailure };

struct Dependency {
  JobId job = 0;
  Required need = Required::kSuccess;
};

/// What must come about before a background job joins the queue. A reservation with a time to
/// begin is a booking.
struct Conditions {
  std::vector<JobId> after;      ///< These succeed.
  std::vector<JobId> after_any;  ///< These end.
  std::optional<Duration> begin_at;
  std::vector<JobId> after_failure;  ///< These end, and do not succeed.
  bool operator==(const Conditions&) const = default;

  // The three lists as one.
  [[nodiscard]] size_t dependency_count() const;
  [[nodiscard]] Dependency dependency(size_t position) const;
};

/// The tasks of a sweep, as they were asked for.
struct SweepPlan {
  std::string array;
  Strings params;  ///< NAME=VALUE,VALUE...
  int max_parallel = 0;
  std::string separator;  ///< Between the values of a parameter, if not a comma.
  Strings commands;       ///< A line for bash for each task, in place of the indices and values,
  std::string file;       ///< and where the lines came from.

  bool operator==(const SweepPlan&) const = default;
  [[nodiscard]] bool empty() const { return array.empty() && params.empty() && commands.empty(); }
};

/// The part of a request that seldom changes, so the tasks of a sweep share one copy.
struct Spec {
  GpuRequest gpus;
  HostAmount host;
  std::string name;
  std::string agent;
  std::string command;  ///< For display.
  std::string key;
  Leftovers leftovers = Leftovers::kKeepOnSuccess;
  Warning warning;
  std::optional<Duration> grace;  ///< From SIGTERM to SIGKILL, if not the admin's.
  Script script;
  Conditions conditions;
  SweepPlan plan;
  std::string email;
  int retries = 0;
  int requeue = 0;  ///< How often it is queued again at its time limit.
  bool preemptible = false;
  std::string reservation;  ///< As given to --in: an id, or on Slurm a name.
  std::string python;       ///< The Python environment that it was submitted from, if known.
  Strings slurm_labels;     ///< NAME=VALUE, for the Slurm look-alikes to show again.

  bool operator==(const Spec&) const = default;
};

/// The part of a request that `extend`, `priority`, `hold` and `release` change later.
struct Terms {
  std::optional<Duration> time_limit;
  int priority = 0;
  bool held = false;

  bool operator==(const Terms&) const = default;
};

struct JobRequest {
  Spec spec;
  Terms terms;

  bool operator==(const JobRequest&) const = default;
};

/// What `update` and `rerun` may ask for in place of what a job has.
struct RequestChange {
  std::optional<int> count;
  std::optional<Bytes> memory;
  std::optional<int> cpus;
  std::optional<Bytes> ram;
  std::optional<Duration> time_limit;
  std::optional<int> max_parallel;
  std::optional<std::string> name;
  std::optional<Snapshot> snapshot;

  bool operator==(const RequestChange&) const = default;
  [[nodiscard]] bool has_resources() const { return count || memory || cpus || ram; }
  void apply_to(Spec& spec, Terms& terms) const;
};

/// Whether `wanted` takes more of the GPUs from other jobs than `earlier` does.
bool asks_for_more_gpus(const Spec& wanted, const Spec& earlier);

/// Which fields of a request a command accepts. `run` accepts more than `reserve`, and `submit`
/// accepts all.
enum class Scope { kReserve, kRun, kSubmit };

// These call `field(name, member)` for each member. The names are those of the wire and of the
// database's columns, so they never change.

void each_batch_field(auto& batch, auto&& field) {
  field("batch", batch.is_given);
  field("batch_script", batch.text);
  field("batch_errors", batch.errors);
  field("batch_appends", batch.appends);
  field("batch_restart", batch.restart);
  field("batch_mails_success", batch.mails_success);
}

void each_spec_field(auto& spec, Scope scope, auto&& field) {
  field("count", spec.gpus.count);
  field("ids", spec.gpus.ids);
  field("within", spec.gpus.within);
  field("memory_bytes", spec.gpus.memory);
  field("share", spec.gpus.share);
  field("nodes", spec.gpus.nodes);
  field("mig", spec.gpus.mig);
  field("model", spec.gpus.model);
  field("name", spec.name);
  field("agent", spec.agent);
  if (scope == Scope::kReserve) return field("begin_at", spec.conditions.begin_at);
  field("cpus", spec.host.cpus);
  field("ram_bytes", spec.host.ram);
  field("command", spec.command);
  field("key", spec.key);
  field("leftovers", spec.leftovers);
  field("warn_signal", spec.warning.signal);
  field("warn_before_s", spec.warning.before);
  field("grace_s", spec.grace);
  field("warn_target", spec.warning.target);
  field("variables", spec.script.variables);
  field("slurm_labels", spec.slurm_labels);
  if (scope == Scope::kRun) return;
  field("arguments", spec.script.arguments);
  field("shell", spec.script.shell);
  field("directory", spec.script.directory);
  field("output", spec.script.output);
  field("interactive", spec.script.interactive);
  field("after", spec.conditions.after);
  field("after_any", spec.conditions.after_any);
  field("begin_at", spec.conditions.begin_at);
  field("array", spec.plan.array);
  field("params", spec.plan.params);
  field("max_parallel", spec.plan.max_parallel);
  field("email", spec.email);
  field("retries", spec.retries);
  field("requeue", spec.requeue);
  field("preemptible", spec.preemptible);
  field("reservation", spec.reservation);
  field("separator", spec.plan.separator);
  field("commands", spec.plan.commands);
  field("file", spec.plan.file);
  field("snapshot", spec.script.snapshot.folder);
  field("commit", spec.script.snapshot.commit);
  field("uncommitted", spec.script.snapshot.uncommitted);
  field("python", spec.python);
  field("after_failure", spec.conditions.after_failure);
  each_batch_field(spec.script.batch, field);
}

void each_terms_field(auto& terms, Scope scope, auto&& field) {
  field("time_limit_s", terms.time_limit);
  field("priority", terms.priority);
  if (scope == Scope::kSubmit) field("held", terms.held);
}

void each_field(auto& request, Scope scope, auto&& field) {
  each_spec_field(request.spec, scope, field);
  each_terms_field(request.terms, scope, field);
}

/// Calls `field(name, member)` for each member that differs from its default.
void each_given_field(const JobRequest& request, auto&& field) {
  static const JobRequest kDefaults;
  std::vector<const void*> defaults;
  each_field(kDefaults, Scope::kSubmit,
             [&](const char* /*name*/, const auto& usual) { defaults.push_back(&usual); });
  auto usual = defaults.begin();
  each_field(request, Scope::kSubmit, [&]<typename T>(const char* name, const T& value) {
    if (value != *static_cast<const T*>(*usual++)) field(name, value);
  });
}

/// The flag that sets a field: "--max-parallel" for "max_parallel", "--memory" for "memory_bytes".
std::string flag_for(std::string_view field);

/// The request as users other than its owner may see it: without what could be secret.
JobRequest without_secrets(JobRequest request);

/// The value of one of its `slurm_labels`; empty if it has no such label.
std::string label_of(const Strings& labels, std::string_view name);

/// Roughly how much of the daemon's memory the spec takes.
size_t size_in_memory(const Spec& spec);
/// The part of `size_in_memory` that the lines of a sweep's --file take.
size_t size_of_lines(const SweepPlan& plan);

}  // namespace gl
