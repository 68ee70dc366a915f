#include "launch/batch_script.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "launch/job_environment.h"
#include "os/capture.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"

namespace gl::launch {
namespace {

/// As the kernel reads a first line: a program, and at most one argument.
Strings interpreter_of(std::string_view script) {
  const std::string_view line = trim(script.substr(0, script.find('\n')).substr(2));
  const size_t blank = line.find_first_of(" \t");
  Strings words{std::string(line.substr(0, blank))};
  if (blank != std::string_view::npos) words.emplace_back(trim(line.substr(blank)));
  return words;
}

int64_t in_seconds(Duration moment) {
  return std::chrono::floor<std::chrono::seconds>(moment).count();
}

}  // namespace

bool is_in_own_slurm_job() {
  const auto own = os::environment_value(kOwnSlurmJobVariable);
  return own && own == os::environment_value("SLURM_JOB_ID");
}

bool describes_slurm_job(std::string_view variable) {
  const auto settings = {"SLURM_CONF", "SLURM_TIME_FORMAT"};
  const auto starts = {"SLURM_", "SLURMD_", "GPU_LEASE_SLURM_"};
  const auto begins = [&](const char* start) { return variable.starts_with(start); };
  return std::any_of(starts.begin(), starts.end(), begins) &&
         std::none_of(settings.begin(), settings.end(), begins);
}

std::string path_with_look_alikes(const std::string& path) {
  const auto folder = os::find_companion(kLookAlikeFolder);
  if (!folder || os::find_program("srun", path) == *folder + "/srun") return path;
  return formatted("{}:{}", *folder, path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path);
}

Result<SharedFile> SharedFile::make(const char* name, std::string_view content) {
  // Above the descriptors that scripts choose for themselves, as in `exec 200>lock`.
  constexpr int kHigh = 300;
  const os::Fd file(::memfd_create(name, MFD_CLOEXEC));
  if (!file || !os::write_all(file.get(), content)) return os::cannot("make", name);
  os::Fd inherited(::fcntl(file.get(), F_DUPFD, kHigh));
  if (!inherited) inherited.reset(::dup(file.get()));  // The limit on descriptors is that low.
  if (!inherited) return os::cannot("keep", name);
  return SharedFile(std::move(inherited));
}

std::string SharedFile::path_in(int holder) const {
  return formatted("/proc/{}/fd/{}", holder, fd_.get());
}

Result<BatchScript> BatchScript::open(const protocol::Launch& order) {
  auto script = SharedFile::make("slurm_script", order.script.batch.text);
  auto steps = script ? SharedFile::make("slurm_steps", "") : pass_on(script);
  if (!steps) return pass_on(steps);
  return BatchScript(std::move(*script), std::move(*steps));
}

void BatchScript::adapt(Command& command, const protocol::Launch& order, int pid) const {
  // The kernel may be set to execute no file that is in memory, so the interpreter is run by name.
  command.arguments.front() = script_.path_in(pid);
  const Strings interpreter = interpreter_of(order.script.batch.text);
  command.arguments.insert(command.arguments.begin(), interpreter.begin(), interpreter.end());

  Strings& variables = command.variables;
  const std::string path =
      value_in(variables, "PATH").value_or(os::environment_value("PATH").value_or(""));
  variables.push_back("PATH=" + path_with_look_alikes(path));
  variables.push_back(formatted("{}={}", kStepsVariable, steps_.path_in(pid)));
  variables.push_back(formatted("SLURM_TASK_PID={}", pid));
  variables.push_back(formatted("SLURM_JOB_START_TIME={}", in_seconds(os::wall_time())));
  if (order.grant.deadline)
    variables.push_back(formatted("SLURM_JOB_END_TIME={}", in_seconds(*order.grant.deadline)));
  if (order.attempt > 1)
    variables.push_back(formatted("SLURM_RESTART_COUNT={}", order.attempt - 1));
  if (order.task.index) {
    variables.push_back(
        formatted("SLURM_ARRAY_JOB_ID={}", order.sweep != 0 ? order.sweep : order.grant.job));
  }
}

}  // namespace gl::launch
