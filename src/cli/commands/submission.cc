#include "cli/commands/submission.h"

#include <sys/stat.h>

#include "client/daemon_link.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"
#include "term/output.h"
#include "term/times.h"

namespace gl::cli {
namespace {

protocol::SubmitEnvironment own_submit_environment(const Endpoint& endpoint) {
  protocol::SubmitEnvironment own{os::own_environment(), static_cast<int>(::umask(022))};
  ::umask(own.umask);
  const std::string threads =
      "OMP_NUM_THREADS=" + os::environment_value("GPU_LEASE_THREADS").value_or("");
  // Those of a task that is submitting would mislead the new job.
  std::erase_if(own.environment, [&](const std::string& variable) {
    return variable.starts_with("GPU_LEASE_TASK_INDEX=") ||
           variable.starts_with("GPU_LEASE_SWEEP_ID=") || variable.starts_with("GPU_LEASE_CPUS=") ||
           variable.starts_with("GPU_LEASE_THREADS=") || variable == threads ||
           (!endpoint.personal && variable.starts_with("GPU_LEASE_SOCKET="));
  });
  // So that gpu-lease commands inside the job find the same daemon, from any directory.
  if (!endpoint.flags.empty() || named_socket({}))
    own.environment.push_back("GPU_LEASE_SOCKET=" + os::absolute_path(endpoint.socket));
  return own;
}

}  // namespace

template <typename Message>
Result<protocol::SubmitReply> send_submission(const EndpointOptions& options, Message message) {
  const auto endpoint = find_endpoint(options);
  if (!endpoint) return pass_on(endpoint);
  message.submitter = own_submit_environment(*endpoint);
  auto link = DaemonLink::connect(*endpoint);
  if (!link) return pass_on(link);
  auto reply = link->ask<protocol::SubmitReply>(message);
  if (!reply && reply.error().code == Code::kNoDaemon) {
    return fail(Code::kNoDaemon,
                "the daemon did not answer, so the job may or may not be queued; look at '{} "
                "status', or submit with --key, which is safe to repeat",
                program_name());
  }
  return reply;
}

template Result<protocol::SubmitReply> send_submission(const EndpointOptions&,
                                                       protocol::SubmitRequest);
template Result<protocol::SubmitReply> send_submission(const EndpointOptions&,
                                                       protocol::RerunRequest);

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
  for (const std::string& note : reply.notes) text += formatted("Note: {}.\n", printable(note));
  if (reply.waits && !attaching)
    text +=
        formatted("It waits: {}. It {}.\n", printable(reply.reason), start_phrase(reply.expected));
  print(text);
}

}  // namespace gl::cli
