#include "cli/commands/targets.h"

#include "client/daemon_link.h"
#include "term/status_text.h"

namespace gl::cli {

int report_outcomes(const Targets& targets, const protocol::ClientMessage& message,
                    const DescribeOutcome& describe) {
  const auto reply = ask_daemon<protocol::Outcomes>(targets.endpoint, message);
  if (!reply) return report(reply.error(), targets.json);

  std::optional<Error> first_error;
  for (const protocol::JobOutcome& outcome : reply->jobs) {
    if (!first_error) first_error = outcome.error;
    if (targets.json) continue;
    if (outcome.error) {
      say(as_typed(outcome.error->message));
    } else {
      print(formatted("Job {} {}\n", outcome.id, describe(outcome)));
    }
  }
  if (targets.json) {
    print(protocol::to_json(protocol::OutcomesReport{*reply, first_error}));
  } else {
    if (reply->jobs.empty()) print(targets.if_none + "\n");
    for (const std::string& note : reply->notes)
      print(fitted(formatted("Note: {}.", printable(note))));
    for (const std::string& warning : reply->warnings) say("warning: " + warning);
    if (reply->freshness.stale) say(stale_notice(reply->freshness));
  }
  return first_error ? exit_status_for(first_error->code) : 0;
}

}  // namespace gl::cli
