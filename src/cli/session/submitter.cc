#include "cli/session/submitter.h"

#include <sys/stat.h>

#include "launch/batch_script.h"
#include "os/capture.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"

namespace gl::cli {
namespace {

std::string active_python() {
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (auto folder = os::environment_value(variable)) return *folder;
  }
  return os::find_program("python3", os::environment_value("PATH").value_or("")).value_or("none");
}

}  // namespace

protocol::SubmitEnvironment own_submit_environment(const Endpoint& endpoint) {
  protocol::SubmitEnvironment own{os::own_environment(), static_cast<int>(::umask(022)),
                                  active_python()};
  ::umask(own.umask);
  const std::string threads =
      "OMP_NUM_THREADS=" + os::environment_value("GPU_LEASE_THREADS").value_or("");
  const bool is_in_batch = launch::is_in_own_slurm_job();
  // If a job is submitting, the variables that describe that job would mislead the new one.
  std::erase_if(own.environment, [&](const std::string& variable) {
    return variable.starts_with("GPU_LEASE_TASK_INDEX=") ||
           variable.starts_with("GPU_LEASE_SWEEP_ID=") || variable.starts_with("GPU_LEASE_CPUS=") ||
           variable.starts_with("GPU_LEASE_THREADS=") ||
           variable.starts_with("GPU_LEASE_COMMIT=") ||
           variable.starts_with("GPU_LEASE_SUBMIT_DIR=") || variable == threads ||
           (is_in_batch && launch::describes_slurm_job(variable)) ||
           (!endpoint.personal && variable.starts_with("GPU_LEASE_SOCKET="));
  });
  // So that gpu-lease commands inside the job find the same daemon, from any directory.
  if (!endpoint.flags.empty() || named_socket({}))
    own.environment.push_back("GPU_LEASE_SOCKET=" + os::absolute_path(endpoint.socket));
  return own;
}

}  // namespace gl::cli
