#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "client/daemon_link.h"
#include "client/job_wait.h"
#include "os/clock.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

Result<protocol::JobView> reserve(const EndpointOptions& endpoint, const JobRequest& request,
                                  const std::string& user, bool wait, Strings& notes) {
  const auto reply =
      ask_daemon<protocol::SubmitReply>(endpoint, protocol::ReserveRequest{request, user});
  if (!reply) return pass_on(reply);
  notes = reply->notes;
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

std::string describe(const protocol::JobView& job, const Strings& notes, bool is_booking) {
  const std::string count = job.count > 1 ? formatted(" --count {}", job.count) : "";
  std::string usage =
      job.uid == ::geteuid() ? "" : formatted("They are for {}.\n", printable(job.user));
  usage += join(notes, "",
                [](const std::string& note) { return formatted("Note: {}.\n", printable(note)); });
  usage += formatted(
      "Use them: {0} run --in {1}{2} -- COMMAND, or submit --in {1}, or shell --in {1}\nGive them "
      "back: {0} kill {1}\n",
      program_name(), job.id, count);
  if (is_booking && job.state == JobState::kQueued && job.expected.start) {
    const Duration begin = *job.expected.start;
    return formatted("Job {} books {} from {} to {}\n{}", job.id,
                     counted(job.count, job.simulated ? "simulated GPU" : "GPU"),
                     local_time(begin, "%a %d %b %R"),
                     local_time(begin + job.time_limit.value_or(Duration()), "%a %d %b %R %Z"),
                     usage);
  }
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
  OptionalText user;
  bool wait = false;
  bool quiet = false;
  bool json = false;
  const Syntax syntax{
      .command = "reserve",
      .synopsis = "[OPTIONS]",
      .about =
          "Hold GPUs with no command, for hands-on work. 'run --in ID' uses them, and 'kill ID'\n"
          "gives them back. If they are busy, the reservation queues like a submitted job.\n"
          "With --begin it is a booking, which is accepted only if its GPUs will be free on time.",
      .examples =
          "reserve --count 2 --time 4\nrun --in 12 --count 2 -- python debug.py\n"
          "reserve --count 4 --begin \"thursday 9:00\" --time 9",
      .options = endpoint.after(
          options.before({{"--user", "NAME", "For admins: reserve them for this user", &user},
                          {"--wait", "", "Return only when the GPUs are yours", &wait},
                          {"--quiet,-q", "", "Print only the reservation's id", &quiet},
                          json_option(json)}))};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto request = options.read();
  Strings notes;
  const auto job =
      request ? reserve(endpoint, *request, user.value_or(""), wait, notes) : pass_on(request);
  if (!job) return report(job.error(), json);
  return print(json    ? protocol::to_json(*job)
               : quiet ? formatted("{}\n", job->id)
                       : describe(*job, notes, request->spec.conditions.begin_at.has_value()));
}

}  // namespace gl::cli
