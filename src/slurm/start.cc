#include "slurm/start.h"

#include <sys/wait.h>

#include <csignal>
#include <set>
#include <thread>

#include "launch/command.h"
#include "launch/placeholders.h"
#include "launch/signals.h"
#include "model/notice.h"
#include "model/sweep_plan.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/process_tree.h"
#include "os/socket.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "slurm/jobs.h"
#include "slurm/records.h"
#include "slurm/tag.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

using namespace std::chrono_literals;

/// The fields of a request that this back end passes on. Any other is refused, so that a new option
/// cannot be ignored by mistake.
constexpr auto kSupportedFields = std::to_array<std::string_view>(
    {"count",        "nodes",     "model",        "name",      "command",
     "variables",    "arguments", "shell",        "directory", "output",
     "after",        "after_any", "begin_at",     "array",     "params",
     "max_parallel", "email",     "time_limit_s", "held",      "reservation",
     "cpus",         "ram_bytes", "separator",    "commands",  "file"});

std::string_view instead_of(std::string_view field) {
  if (field == "ids") return "use --count";
  if (field == "memory_bytes") return "choose the GPUs with --model";
  if (field == "mig") return "name the slice's type with --model";
  if (field == "leftovers") return "drop it: Slurm stops them";
  if (field == "grace_s") return "drop it: the cluster's KillWait decides";
  if (field == "interactive") return "for a shell, use 'gpu-lease run --wait -- bash'";
  if (field == "preemptible")
    return "use the cluster's preemptible partition or QOS, if it has one";
  if (field == "snapshot") return "submit from a clone of the repository";
  if (field == "requeue") return "chain the parts with --after-any";
  return "drop it";
}

Result<> refuse_unsupported(const JobRequest& request) {
  const Spec& job = request.spec;
  // An agent that only the environment names was not asked for.
  const bool inherited_agent = job.agent == os::environment_value("GPU_LEASE_AGENT").value_or("");
  Result<> outcome;
  each_given_field(request, [&](std::string_view field, const auto& /*value*/) {
    if (!outcome || (field == "agent" && inherited_agent) ||
        std::count(kSupportedFields.begin(), kSupportedFields.end(), field) > 0)
      return;
    outcome =
        fail(Code::kUsage, "{} has no meaning on Slurm; {}", flag_for(field), instead_of(field));
  });
  if (!outcome) return outcome;
  if (!job.email.empty() && !is_email_address(job.email)) return Failure(bad_address(job.email));
  return {};
}

/// Slurm's name for the model, which is never the user's own text.
Result<std::string> type_of(const std::string& model) {
  if (model.empty()) return "";
  const auto rows = ask_rows({"sinfo"}, {"Gres"});
  if (!rows) return pass_on(rows);
  std::set<std::string> types;
  for (const Strings& row : *rows) {
    for (const std::string& resource : split(row[0], ",")) {
      const Strings parts = split(resource.substr(0, resource.find('(')), ":");
      if (parts.size() == 3 && parts[0] == "gpu") types.insert(parts[1]);
    }
  }
  for (const std::string& type : types) {
    if (lower(type) == lower(model) || GpuRequest{.model = model}.accepts({.model = type}))
      return type + ":";
  }
  return fail(Code::kImpossible, "--model {} matches no GPU; the cluster has {}",
              quoted_value(model),
              types.empty() ? "no named types" : join(Strings(types.begin(), types.end()), ", "));
}

/// --cpus and --ram are for the whole job, and Slurm's options for each node.
Strings host_options(const Spec& job) {
  const int nodes = job.gpus.nodes;
  Strings options;
  if (job.host.cpus > 0) options.push_back(formatted("--cpus-per-task={}", cpus_per_node(job)));
  if (job.host.ram > 0)
    options.push_back(formatted("--mem={}M", (job.host.ram / nodes + kMiB - 1) / kMiB));
  return options;
}

/// What sbatch and srun have in common. A user's text is only ever the value of an option.
Result<Strings> options_for(const JobRequest& request, Tag tag) {
  const auto& [job, terms] = request;
  const auto meant = refuse_unsupported(request);
  const auto settings = meant ? load_settings() : pass_on(meant);
  const auto type = settings ? type_of(job.gpus.model) : pass_on(settings);
  if (!type) return pass_on(type);
  const Strings& words = job.script.arguments;
  tag.name = job.name;
  tag.command = job.script.shell ? words.front() : shell_words(words);
  if (!job.plan.commands.empty()) tag.command = "the lines of " + job.plan.file;
  tag.output = job.script.output;
  tag.time_limit = terms.time_limit;
  Strings options{
      formatted("--nodes={}", job.gpus.nodes),
      formatted("--ntasks={}", job.gpus.nodes),
      "--ntasks-per-node=1",
      "--export=ALL",
      "--comment=" + tag.encode(),
      "--job-name=" + (job.name.empty() ? "gpu-lease" : escape(job.name).substr(0, 200))};
  if (job.gpus.count > 0) options.push_back(formatted("--gres=gpu:{}{}", *type, job.gpus.count));
  for (std::string& size : host_options(job)) options.push_back(std::move(size));
  if (terms.time_limit)
    options.push_back(
        formatted("--time={}", std::chrono::ceil<std::chrono::minutes>(*terms.time_limit).count()));
  if (!job.reservation.empty()) options.push_back("--reservation=" + job.reservation);
  if (!settings->partition.empty()) options.push_back("--partition=" + settings->partition);
  if (!settings->account.empty()) options.push_back("--account=" + settings->account);
  return options;
}

/// The command that each node runs.
Result<Strings> task_command(JobRequest job) {
  constexpr size_t kLongestPlan = 100'000;
  job.spec.command.clear();
  const auto self = os::find_companion("gpu-lease-slurm");
  if (!self) return pass_on(self);
  const std::string plan = escape(protocol::encode_record(protocol::ForeignRun{job}));
  if (plan.size() > kLongestPlan)
    return fail(Code::kUsage, "the command is too long for Slurm; put it in a script");
  return Strings{*self, "--task", plan};
}

/// Slurm queues some jobs that can never run, as one with more nodes than there are.
Result<> check_possible(Strings options) {
  options.insert(options.begin(), {"sbatch", "--test-only"});
  const auto answer = ask(options, "#!/bin/sh\n");
  return answer ? Result<>() : pass_on(answer);
}

void add_conditions(const JobRequest& request, Strings& options) {
  const auto& [job, terms] = request;
  const Conditions& conditions = job.conditions;
  Strings dependencies;
  for (const JobId id : conditions.after) dependencies.push_back(formatted("afterok:{}", id));
  for (const JobId id : conditions.after_any) dependencies.push_back(formatted("afterany:{}", id));
  if (!dependencies.empty())
    options.insert(options.end(),
                   {"--dependency=" + join(dependencies, ","), "--kill-on-invalid-dep=yes"});
  if (terms.held) options.emplace_back("--hold");
  if (conditions.begin_at)
    options.push_back(formatted("--begin=now+{}",
                                std::chrono::ceil<std::chrono::seconds>(
                                    std::max(*conditions.begin_at - os::wall_time(), Duration()))
                                    .count()));
  if (!job.email.empty())
    options.insert(options.end(),
                   {"--mail-user=" + job.email, "--mail-type=END,FAIL,TIME_LIMIT_90"});
}

std::string batch_script(const Strings& task, const Spec& job, const Tag& tag) {
  // From 22.05 on, srun does not inherit the number of processors.
  const std::string cpus =
      job.host.cpus > 0 ? formatted("--cpus-per-task={} ", cpus_per_node(job)) : "";
  return formatted(
      "#!/bin/sh\nbegan=$(date +%s)\n{}{}\nstatus=$?\n{}exit $status\n",
      job.gpus.nodes > 1 ? "srun --quiet --kill-on-bad-exit=1 --export=ALL " + cpus : "",
      shell_words(task), recording_lines(tag.token, tag.tasks));
}

/// Without the variables that would make sbatch submit another job than the one asked for, and
/// without the GPUs of a step that the submitter is in, which Slurm would pass on as they are.
Strings sbatch_environment() {
  Strings environment = os::own_environment();
  std::erase_if(environment, [](const std::string& one) {
    return one.starts_with("SBATCH_WAIT") || one.starts_with("SBATCH_ARRAY_INX=") ||
           one.starts_with("SBATCH_GPUS") || one.starts_with("SLURM_STEP_GPUS=");
  });
  return environment;
}

/// sbatch takes processors and memory from SBATCH_ variables, and srun only from SLURM_ ones.
/// These options make the SBATCH_ variables serve both. Where srun's own are set, they decide.
Strings sizes_for_srun(const Spec& job) {
  const auto is_set = [](const char* name) { return os::environment_value(name).has_value(); };
  Strings options;
  const auto add = [&](const char* variable, const char* option) {
    if (const auto value = os::environment_value(variable); value && !value->empty())
      options.push_back(formatted("{}={}", option, *value));
  };
  if (job.gpus.count == 0) return options;
  if (job.host.cpus == 0 && !is_set("SLURM_CPUS_PER_GPU") && !is_set("SLURM_CPUS_PER_TASK") &&
      !is_set("SRUN_CPUS_PER_TASK"))
    add("SBATCH_CPUS_PER_GPU", "--cpus-per-gpu");
  if (job.host.ram == 0 && !is_set("SLURM_MEM_PER_GPU") && !is_set("SLURM_MEM_PER_CPU") &&
      !is_set("SLURM_MEM_PER_NODE")) {
    add("SBATCH_MEM_PER_GPU", "--mem-per-gpu");
    add("SBATCH_MEM_PER_CPU", "--mem-per-cpu");
    add("SBATCH_MEM_PER_NODE", "--mem");
  }
  return options;
}

/// srun would answer SIGTERM or SIGHUP by killing the command outright.
void relay(int signal, pid_t srun, const std::string& token) {
  const auto job = signal == SIGTERM || signal == SIGHUP ? find_run(token) : std::nullopt;
  if (!job || !job->started_at ||
      !ask({"scancel", formatted("--signal={}", signal), std::to_string(job->id)}))
    ::kill(srun, signal);
}

/// The job of an srun that has exited. Slurm tells its outcome only once it has cleaned up after
/// it, which is worth a short wait if it may have reached its time limit.
std::optional<protocol::JobView> find_ended_run(const std::string& token) {
  const Duration exited = os::wall_time();
  const Duration latest = os::monotonic_time() + 5s;
  for (;;) {
    auto job = find_run(token);
    const bool is_in_doubt =
        job && job->state == JobState::kRunning && had_used_its_time(*job, exited);
    if (!is_in_doubt || os::monotonic_time() >= latest) return job;
    std::this_thread::sleep_for(200ms);
  }
}

/// Passes signals on, as the caller knows of this process alone.
Result<int> supervise(const Strings& command, const std::string& token) {
  const auto signals = launch::SignalInbox::open();
  if (!signals) return pass_on(signals);
  const pid_t child = ::fork();
  if (child < 0) return os::cannot("start", "srun");
  if (child == 0) {
    signals->restore();
    ::_exit(launch::become_command({command, {"SLURM_EXIT_IMMEDIATE=75", "SLURM_EXIT_ERROR=125"}})
                .first);
  }
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    os::wait_readable(signals->fd(), std::nullopt);
    const auto signal = signals->next();
    if (signal && signal->number != SIGCHLD && !signal->from_kernel)
      relay(signal->number, child, token);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : kExitSignalBase + WTERMSIG(status);
}

}  // namespace

int cpus_per_node(const Spec& job) { return (job.host.cpus + job.gpus.nodes - 1) / job.gpus.nodes; }

Result<protocol::SubmitReply> submit(const JobRequest& request) {
  const Spec& spec = request.spec;
  if (spec.plan.max_parallel > 0 && spec.plan.empty())
    return fail(Code::kUsage, "--max-parallel needs a sweep; add --array, --param or --file");
  const auto tasks = spec.plan.empty() ? std::vector<Task>(1) : expand_sweep(spec.plan);
  if (!tasks) return pass_on(tasks);
  const Script& script = spec.script;
  auto checked = launch::check_template(
      {script.arguments, script.variables, script.shell, tasks->front()}, spec.gpus.count);
  if (checked) checked = launch::check_placeholders(script.output, spec.gpus.count, tasks->front());
  const int count = spec.plan.empty() ? 0 : static_cast<int>(tasks->size());
  const Tag tag{.token = std::to_string(os::new_mark()), .tasks = count};
  auto options = checked ? options_for(request, tag) : pass_on(checked);
  const auto task = options ? task_command(request) : options;
  checked = task ? check_possible(*options) : pass_on(task);
  if (checked) checked = os::make_folders(logs_folder(), 0700);
  if (checked && count > 0) checked = record_plan(tag.token, spec.plan);
  if (!checked) return pass_on(checked);
  if (logs_folder().find_first_of("%\\") != std::string::npos)
    return fail(Code::kUsage, "Slurm would misread the folder {}; set XDG_STATE_HOME to another",
                quoted_value(logs_folder()));

  options->insert(options->begin(),
                  {"sbatch", "--parsable", "--no-requeue", "--chdir=" + script.directory,
                   "--output=" + log_path("%j", "stdout"), "--error=" + log_path("%j", "stderr")});
  add_conditions(request, *options);
  if (count > 0)
    options->push_back(
        formatted("--array=0-{}{}", count - 1,
                  spec.plan.max_parallel > 0 ? formatted("%{}", spec.plan.max_parallel) : ""));
  const auto answer = ask(*options, batch_script(*task, spec, tag), sbatch_environment());
  if (!answer) return pass_on(answer);
  const auto id = to_integer<JobId>(answer->substr(0, answer->find_first_of(";\n")));
  if (!id)
    return fail(Code::kInternal, "sbatch answered {}; see whether the job is in squeue",
                quoted_value(*answer));

  return protocol::SubmitReply{.id = *id, .tasks = count, .time_limit = request.terms.time_limit};
}

Result<int> run(const protocol::ForeignRun& plan) {
  const std::string token = std::to_string(os::new_mark());
  auto command = options_for(plan.job, {.token = token});
  const auto task = command ? task_command(plan.job) : command;
  const auto srun = task ? find_tool("srun") : pass_on(task);
  const auto possible = srun ? check_possible(*command) : pass_on(srun);
  if (!possible) return pass_on(possible);
  command->insert(command->begin(), {*srun, "--quiet", "--disable-status", "--kill-on-bad-exit=1"});
  for (std::string& size : sizes_for_srun(plan.job.spec)) command->push_back(std::move(size));
  const bool terminal =
      ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0;
  if (terminal && plan.job.spec.gpus.nodes == 1) command->emplace_back("--pty");
  if (!plan.wait || plan.wait_timeout)
    command->push_back(formatted(
        "--immediate={}",
        std::max<int64_t>(
            std::chrono::ceil<std::chrono::seconds>(plan.wait_timeout.value_or(0s)).count(), 1)));
  command->insert(command->end(), task->begin(), task->end());
  auto status = supervise(*command, token);
  const auto job = status && *status != 0 ? find_ended_run(token) : std::nullopt;
  if (!job) return status;
  if (!job->started_at && *status == exit_status_for(Code::kBusy))
    return fail(
        Code::kBusy, "cannot have {} now, as Slurm has none free; add --wait to queue",
        plan.job.spec.gpus.count > 0 ? counted(plan.job.spec.gpus.count, "GPU") : "processors");
  if (job->state == JobState::kTimedOut) {
    os::write_all(STDERR_FILENO,
                  formatted("gpu-lease: job {} was stopped: {}; allow more with --time\n", job->id,
                            job->reason));
    return kExitTimeLimit;
  }
  return job->state == JobState::kCancelled && !job->started_at && *status < kExitSignalBase
             ? exit_status_for(Code::kCancelled)
             : *status;
}

}  // namespace gl::slurm
