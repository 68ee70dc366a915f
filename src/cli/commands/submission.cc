#include "cli/commands/submission.h"

#include "cli/session/submitter.h"
#include "client/daemon_link.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {

template <typename Reply, typename Message>
Result<Reply> send_submission(const EndpointOptions& options, Message message) {
  const auto endpoint = find_endpoint(options);
  if (!endpoint) return pass_on(endpoint);
  message.submitter = own_submit_environment(*endpoint);
  auto link = DaemonLink::connect(*endpoint);
  if (!link) return pass_on(link);
  const auto line = link->ask_line(message);
  if (!line && line.error().code == Code::kNoDaemon) {
    return fail(Code::kNoDaemon,
                "the daemon did not answer, so the job may or may not be queued; look at '{} "
                "status', or submit with --key, which is safe to repeat",
                program_name());
  }
  return line ? protocol::decode_reply<Reply>(*line) : pass_on(line);
}

template Result<protocol::SubmitReply> send_submission(const EndpointOptions&,
                                                       protocol::SubmitRequest);
template Result<protocol::SubmitReply> send_submission(const EndpointOptions&,
                                                       protocol::RerunRequest);
template Result<protocol::RerunFailedReply> send_submission(const EndpointOptions&,
                                                            protocol::RerunFailedRequest);

void announce(const protocol::SubmitReply& reply, const OutputOptions& output, bool attaching) {
  for (const std::string& warning : reply.warnings) say("warning: " + warning);
  if (output.json) return;
  if (output.quiet) return (void)print(formatted("{}\n", reply.id));
  std::string text = formatted("Job {} submitted to queue\n", reply.id);
  if (reply.existing) text += "That was earlier, with the same --key; nothing new was queued.\n";
  if (reply.tasks > 0) {
    text += formatted("It is a sweep of {}{}.\n", counted(reply.tasks, "task"),
                      reply.first_task ? formatted(": jobs {} to {}", *reply.first_task,
                                                   *reply.first_task + reply.tasks - 1)
                                       : "");
  } else if (!attaching) {
    text += formatted("{}Time limit: {}. {}: {} {} {}\n",
                      reply.simulated ? "The GPUs are simulated. " : "",
                      reply.time_limit ? format_duration(*reply.time_limit) : "none",
                      reply.interactive ? "Terminal" : "Output", program_name(),
                      reply.interactive ? "attach" : "logs -f", reply.id);
  }
  for (const std::string& note : reply.notes)
    text += fitted(formatted("Note: {}.", printable(note)));
  if (reply.waits && !attaching)
    text += fitted(
        formatted("It waits: {}. It {}.", printable(reply.reason), start_phrase(reply.expected)));
  print(text);
}

}  // namespace gl::cli
