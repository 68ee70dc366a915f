#include "launch/command.h"
#include "launch/placeholders.h"
#include "model/sweep_plan.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process_tree.h"
#include "os/spawn.h"
#include "slurm/job_options.h"
#include "slurm/records.h"
#include "slurm/start.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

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

}  // namespace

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

}  // namespace gl::slurm
