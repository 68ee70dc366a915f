#include "daemon/requests/submit_checks.h"

#include <algorithm>
#include <set>

#include "launch/command.h"
#include "launch/file_pattern.h"
#include "launch/placeholders.h"
#include "model/notice.h"
#include "model/sweep_plan.h"

namespace gl::daemon {
namespace {

Result<> check_script(const Job& job, const Task& task, const Strings& environment) {
  const Script& script = job.spec->script;
  if (script.arguments.empty() || (script.shell && script.arguments.size() != 1) ||
      !script.directory.starts_with('/')) {
    return fail(Code::kUsage, "a job needs a command and an absolute directory");
  }
  if (script.is_batch() && (!script.batch.text.starts_with("#!") || script.output.empty() ||
                            script.interactive || !job.spec->plan.commands.empty()))
    return fail(Code::kUsage,
                "a batch script needs a first line with #!, and an output file alone");
  if (script.is_batch() &&
      std::max(script.output.size(), script.batch.errors.size()) > launch::kLongestPattern)
    return fail(Code::kUsage, "--output and --error may have {} bytes; shorten them",
                launch::kLongestPattern);
  const Strings others{script.directory,
                       script.output,
                       script.snapshot.folder,
                       script.batch.errors,
                       join(job.spec->plan.params, ""),
                       join(task.params, "")};
  for (const Strings* texts :
       {&script.arguments, &script.variables, &job.spec->plan.commands, &environment, &others}) {
    const auto has_nul = [](const std::string& text) {
      return text.find('\0') != std::string::npos;
    };
    if (std::any_of(texts->begin(), texts->end(), has_nul))
      return fail(Code::kUsage, "a job's texts cannot hold NUL");
  }
  return check_placeholders(job, task);
}

Result<> check_sweep(const Job& job, const std::vector<Task>& tasks) {
  if (job.spec->plan.max_parallel < 0 ||
      (job.spec->plan.max_parallel > 0 && job.spec->plan.empty())) {
    return fail(Code::kUsage, "--max-parallel needs a sweep; add --array, --param or --file");
  }
  if (tasks.size() < 2) return {};
  if (job.spec->script.interactive)
    return fail(Code::kUsage, "a sweep cannot be interactive; give its tasks a command that ends");
  // Slurm lets the tasks of an array share a file.
  if (job.spec->script.output.empty() || job.spec->script.output == "/dev/null" ||
      job.spec->script.is_batch())
    return {};
  std::set<std::string> files;
  for (const Task& task : tasks) {
    const launch::Placement placement{
        .job = std::ssize(files),
        .gpus = std::vector<GpuNames>(std::clamp(job.spec->gpus.count, 1, 1024)),
        .task = task};
    if (!files.insert(launch::fill_placeholders(job.spec->script.output, placement).value_or(""))
             .second) {
      return fail(Code::kUsage,
                  "several tasks would write to --output {}; put %{{job.id}} in its name",
                  quoted_value(job.spec->script.output));
    }
  }
  return {};
}

Result<> check_options(const Job& job) {
  if (!job.spec->email.empty() && !is_email_address(job.spec->email))
    return Failure(bad_address(job.spec->email));

  for (const auto& [flag, times] :
       {std::pair{"--retries", job.spec->retries}, {"--requeue", job.spec->requeue}}) {
    if (times < 0 || times > kMostAttempts)
      return fail(Code::kUsage, "{} {} is out of range; give 0 to {}", flag, times, kMostAttempts);
  }
  const Conditions& conditions = job.spec->conditions;
  if (conditions.dependency_count() > kMostDependencies) {
    return fail(Code::kUsage, "a job may depend on {} others; make them a sweep, and name that",
                kMostDependencies);
  }

  return {};
}

}  // namespace

Result<> check_placeholders(const Job& job, const Task& task) {
  const Script& script = job.spec->script;
  const size_t count =
      job.spec->gpus.ids.empty() ? job.spec->gpus.count : job.spec->gpus.ids.size();
  auto checked =
      launch::check_template({script.arguments, script.variables, script.shell, task}, count);
  if (checked) checked = launch::check_template({job.spec->plan.commands, {}, true, task}, count);
  if (!checked || script.is_batch()) return checked;
  return launch::check_placeholders(script.output, count, task);
}

Result<std::vector<Task>> check_submission(const Job& draft, const Strings& environment) {
  auto tasks = draft.spec->plan.empty() ? std::vector{draft.task} : expand_sweep(draft.spec->plan);
  if (!tasks) return tasks;
  auto checked = check_script(draft, tasks->front(), environment);
  if (checked) checked = check_sweep(draft, *tasks);
  if (checked) checked = check_options(draft);
  if (!checked) return pass_on(checked);
  return tasks;
}

}  // namespace gl::daemon
