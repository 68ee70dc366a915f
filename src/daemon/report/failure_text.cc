#include "daemon/report/failure_text.h"

#include <fcntl.h>

#include <algorithm>

#include "daemon/report/job_view.h"
#include "model/sweep_plan.h"
#include "os/files.h"
#include "protocol/task_text.h"
#include "store/history.h"

namespace gl::daemon {
namespace {

/// Never of an --output file, whose path is the user's. The supervisor copies its end to this log.
std::string errors_of(const Job& job, const JobFiles& files) {
  const os::Fd log =
      os::open_file(files.log_path(job.id, "stderr"), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  return job.attempt->started_at ? os::read_end(log, protocol::kErrorTailSize) : "";
}

std::string failed_tasks_text(const Job& sweep, const JobFiles& files,
                              const std::string& database) {
  constexpr size_t kMostListed = 50;
  auto jobs = store::read_history(database, {.states = {kUnsuccessful.begin(), kUnsuccessful.end()},
                                             .sweep = sweep.id,
                                             .limit = kMostTasks})
                  .value_or(std::vector<Job>());
  if (jobs.empty()) return "";
  std::sort(jobs.begin(), jobs.end(), [](const Job& a, const Job& b) { return a.id < b.id; });
  std::vector<protocol::FailedTask> tasks;
  for (size_t i = 0; i < std::min(jobs.size(), kMostListed); ++i) {
    protocol::JobView view = outline_of(jobs[i], "", false);
    view.reason = jobs[i].attempt->reason;
    tasks.push_back(protocol::failed_task(view, errors_of(jobs[i], files)));
  }
  std::string text = "\n" + join(protocol::failed_tasks_lines(tasks), "\n") + "\n";
  if (jobs.size() > tasks.size()) text += formatted("and {} more\n", jobs.size() - tasks.size());
  return text + formatted("\nTo run them again: gpuq rerun --failed {}\n", sweep.id);
}

}  // namespace

std::string failure_text(const Job& job, const JobFiles& files, const std::string& database) {
  if (job.is_sweep()) return failed_tasks_text(job, files, database);
  std::string text;
  for (const std::string& line : protocol::last_lines(errors_of(job, files), 20))
    text += formatted("  {}\n", shorten(printable(line), 500));
  return text.empty() ? "" : "\nEnd of stderr:\n" + text;
}

}  // namespace gl::daemon
