#include "client/job_output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "client/daemon_link.h"
#include "model/sweep_plan.h"
#include "os/files.h"
#include "protocol/task_text.h"

namespace gl::cli {
namespace {

std::string errors_of(const protocol::JobView& job) {
  if (!job.started_at || (job.uid != ::geteuid() && ::geteuid() != 0)) return "";
  return read_output_tail(job, job.stderr_path, protocol::kErrorTailSize).value_or("");
}

void add_failed_tasks(const EndpointOptions& endpoint, protocol::JobView& sweep) {
  if (sweep.progress.ended == sweep.progress.succeeded) return;
  const protocol::HistoryRequest request{.states = {kUnsuccessful.begin(), kUnsuccessful.end()},
                                         .sweep = sweep.id,
                                         .limit = kMostTasks};
  auto tasks = ask_daemon<protocol::History>(endpoint, request).value_or(protocol::History()).jobs;
  std::sort(tasks.begin(), tasks.end(), [](const auto& a, const auto& b) { return a.id < b.id; });
  for (const protocol::JobView& task : tasks)
    sweep.failed_tasks.push_back(protocol::failed_task(task, errors_of(task)));
}

}  // namespace

Result<os::Fd> open_job_output(const protocol::JobView& job, const std::string& path) {
  os::Fd file = os::open_file(path, O_RDONLY | O_NONBLOCK);
  if (!file && errno == EACCES) {
    return fail(Code::kDenied, "the output of job {} is for {} and root alone ({})", job.id,
                job.user, path);
  }
  if (!file) {
    const std::string cause = os::error_text();
    return fail(Code::kNotFound,
                "job {} has no output at {} ({}); it never started, or its logs have expired",
                job.id, path, cause);
  }
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (job.uid != ::geteuid() && status.st_uid != job.uid)) {
    return fail(Code::kDenied, "{} is not a plain file of {}'s; read it yourself if you trust it",
                path, job.user);
  }
  return file;
}

Result<std::string> read_output_tail(const protocol::JobView& job,
                                     const std::optional<std::string>& path, size_t bytes) {
  if (!path)
    return fail(Code::kUsage, "job {} has no log, as it is not a single submitted job", job.id);
  const auto file = open_job_output(job, *path);
  if (!file) return pass_on(file);
  return os::read_end(*file, bytes);
}

void add_failure(const EndpointOptions& endpoint, protocol::JobView& job) {
  constexpr size_t kLines = 12;
  if (job.tasks) return add_failed_tasks(endpoint, job);
  if (is_unsuccessful(job.state) && job.state != JobState::kCancelled)
    job.stderr_tail = protocol::last_lines(errors_of(job), kLines);
}

}  // namespace gl::cli
