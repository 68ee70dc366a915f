#include <algorithm>

#include "cli/commands.h"
#include "cli/daemon_link.h"
#include "cli/output.h"
#include "cli/status_text.h"

namespace gl::cli {
namespace {

std::string outcome_line(const protocol::KillResult& result) {
  const JobState state = result.state.value_or(JobState::kRunning);
  if (state == JobState::kRunning) return formatted("Job {} is being stopped\n", result.id);
  if (state == JobState::kCancelled) return formatted("Job {} is cancelled\n", result.id);
  return formatted("Job {} has already ended: {}\n", result.id, name_of(state));
}

int print_outcomes(const protocol::KillReply& reply, bool json) {
  const auto failed =
      std::find_if(reply.jobs.begin(), reply.jobs.end(),
                   [](const protocol::KillResult& one) { return one.error.has_value(); });
  if (json) {
    print(protocol::to_json(
        protocol::KillReport{reply, failed == reply.jobs.end() ? std::nullopt : failed->error}));
  } else {
    for (const protocol::KillResult& result : reply.jobs) {
      if (result.error) {
        say(result.error->message);
      } else {
        print(outcome_line(result));
      }
    }
    if (reply.freshness.stale) say(stale_notice(reply.freshness));
  }
  return failed == reply.jobs.end() ? 0 : 1;
}

}  // namespace

int kill_command(const Strings& arguments) {
  EndpointOptions endpoint;
  protocol::KillRequest request;
  bool json = false;
  Strings ids;
  Strings flagged_ids;
  const Usage usage{
      .command = "kill",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Stop jobs. A waiting job leaves the queue. Every process of a running one gets\n"
          "SIGTERM, and SIGKILL if it is still there after the grace period.",
      .examples = "kill 12\nkill 12 13 14\nkill --any-user 15",
      .options = endpoint.after({
          {"--job-id", "ID", "Another way to name a job", &flagged_ids},
          {"--any-user", "", "As an admin, stop other users' jobs too", &request.any_user},
          json_option(json),
      }),
      .operands = &ids};
  if (const auto status = parse_arguments(usage, arguments)) return *status;
  ids.insert(ids.end(), flagged_ids.begin(), flagged_ids.end());
  for (const std::string& text : split(join(ids, ","), ", \n")) {
    const auto id = parse_job_id(text);
    if (!id) return report(id.error(), json);
    request.jobs.push_back(*id);
  }
  if (request.jobs.empty()) {
    return report(
        {Code::kUsage, formatted("no job to stop; name one, as in '{} kill 12'", program_name())},
        json);
  }
  const auto reply = ask_daemon<protocol::KillReply>(endpoint, request);
  return reply ? print_outcomes(*reply, json) : report(reply.error(), json);
}

}  // namespace gl::cli
