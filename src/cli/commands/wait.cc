#include "cli/commands/commands.h"
#include "client/job_wait.h"
#include "os/clock.h"
#include "term/output.h"

namespace gl::cli {
namespace {

Result<protocol::JobView> wait_for(const EndpointOptions& endpoint, JobId id,
                                   std::optional<Duration> deadline) {
  auto ended = JobWait(endpoint, {id}).await(deadline);
  if (!ended) return pass_on(ended);
  if (auto& job = *ended) return std::move(*job);
  // With no time left to hear the answer, a job that has ended still counts.
  auto job = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{id});
  if (job && job->ended_at) return job;
  if (!job && job.error().code == Code::kWaitTimeout) return job;
  return fail(Code::kWaitTimeout, "job {} has not ended in the time allowed; wait again", id);
}

}  // namespace

int wait_command(const Strings& arguments) {
  EndpointOptions endpoint;
  OptionalText timeout;
  bool json = false;
  Strings operands;
  const Syntax syntax{
      .command = "wait",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Wait for jobs or sweeps to end. The exit status is the first that is not 0: the\n"
          "command's, 124 for a time limit, 125 lost, 143 cancelled, or 75 if the wait timed out.",
      .examples = "wait 12\nwait 12 13 --timeout 10m",
      .options = endpoint.after(
          {{"--timeout", "DURATION", "Give up after this long: 30s, 10m, 2 (hours)", &timeout},
           json_option(json)}),
      .operands = &operands};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto ids = parse_job_ids(operands);
  if (!ids) return report(ids.error(), json);
  auto deadline = duration_flag("--timeout", timeout);
  if (!deadline) return report(deadline.error(), json);
  if (auto& moment = *deadline) {
    *moment += os::monotonic_time();
    endpoint.deadline = *moment + kShortestPatience;
  }

  int status = 0;
  protocol::JobsReport<protocol::JobView> all;
  for (const JobId id : *ids) {
    const auto job = wait_for(endpoint, id, *deadline);
    // 1 could be a command's own status, so a job that does not exist is bad usage here.
    const auto code = job || job.error().code == Code::kNotFound ? Code::kUsage : job.error().code;
    if (status == 0) status = job ? exit_status_of(*job) : exit_status_for(code);
    if (job) all.jobs.push_back(*job);
    if (!job && !all.error) all.error = job.error();
    if (json) continue;
    if (job) {
      print(fitted("Job " + end_of(*job)));
    } else {
      say(job.error().message);
    }
  }
  if (json) print(protocol::to_json(all));
  return status;
}

}  // namespace gl::cli
