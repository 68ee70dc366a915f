#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "client/daemon_link.h"
#include "client/job_wait.h"
#include "os/clock.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

Result<protocol::JobView> reserve(const EndpointOptions& endpoint, const JobOptions& options,
                                  bool wait) {
  const auto request = options.read();
  if (!request) return pass_on(request);
  const auto reply =
      ask_daemon<protocol::SubmitReply>(endpoint, protocol::ReserveRequest{*request});
  if (!reply) return pass_on(reply);
  if (wait && reply->waits)
    say(formatted("job {} is waiting: {}; it {}", reply->id, reply->reason,
                  start_phrase(reply->expected)));
  if (wait || !reply->waits) {
    const auto deadline =
        wait ? std::nullopt : std::optional(os::monotonic_time() + std::chrono::seconds(3));
    if (const auto started = JobWait(endpoint, {reply->id, true}).await(deadline); !started)
      return pass_on(started);
  }
  auto job = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{reply->id});
  if (job && job->ended_at)
    return fail(Code::kCancelled, "job {} has ended: {}", job->id, job->reason);
  return job;
}

std::string describe(const protocol::JobView& job) {
  const std::string usage =
      formatted("Use them: {0} run --in {1}{2} -- COMMAND\nGive them back: {0} kill {1}\n",
                program_name(), job.id, job.count > 1 ? formatted(" --count {}", job.count) : "");
  if (job.state == JobState::kQueued) {
    return formatted("Job {} submitted to queue\nIt waits: {}. It {}.\n{}", job.id,
                     printable(job.reason), start_phrase(job.expected), usage);
  }
  return formatted("Job {} reserves {}GPU {}{}\n{}", job.id, job.simulated ? "simulated " : "",
                   comma_list(job.gpus),
                   job.time_limit ? " for " + format_duration(*job.time_limit) : "", usage);
}

}  // namespace

int reserve_command(const Strings& arguments) {
  EndpointOptions endpoint;
  JobOptions options(Scope::kReserve);
  bool wait = false;
  bool quiet = false;
  bool json = false;
  const Syntax syntax{
      .command = "reserve",
      .synopsis = "[OPTIONS]",
      .about =
          "Hold GPUs with no command, for hands-on work. 'run --in ID' uses them, and 'kill ID'\n"
          "gives them back. If they are busy, the reservation queues like a submitted job.",
      .examples = "reserve --count 2 --time 4\nrun --in 12 --count 2 -- python debug.py",
      .options = endpoint.after(
          options.before({{"--wait", "", "Return only when the GPUs are yours", &wait},
                          {"--quiet,-q", "", "Print only the reservation's id", &quiet},
                          json_option(json)}))};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto job = reserve(endpoint, options, wait);
  if (!job) return report(job.error(), json);
  return print(json    ? protocol::to_json(*job)
               : quiet ? formatted("{}\n", job->id)
                       : describe(*job));
}

}  // namespace gl::cli
