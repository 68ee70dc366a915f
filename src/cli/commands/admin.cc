#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "term/command_set.h"
#include "term/output.h"

namespace gl::cli {

namespace {

int notify_test_command(const Strings& arguments) {
  EndpointOptions endpoint;
  OptionalText email;
  bool json = false;

  const Syntax syntax{.command = "admin notify-test",
                      .synopsis = "[OPTIONS]",
                      .about = "Send a message on each configured channel, and say how each went.",
                      .examples = "admin notify-test --email me@example.com",
                      .options = endpoint.after(
                          {{"--email", "ADDRESS",
                            "Where the test mail goes (default: your mapped address)", &email},
                           json_option(json)})};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;

  const auto reply = ask_daemon<protocol::NotifyTestReply>(
      endpoint, protocol::NotifyTestRequest{email.value_or("")});
  if (!reply) return report(reply.error(), json);
  bool failed = false;
  std::string text;
  for (const protocol::ChannelResult& result : reply->channels) {
    failed = failed || result.error;
    text += formatted("{}: {}\n", result.channel,
                      result.error ? "failed: " + printable(*result.error) : "sent");
  }
  print(json ? protocol::to_json(*reply) : text);
  return failed ? 1 : 0;
}

int print_remarks(const Result<protocol::Remarks>& reply, bool json, std::string text = "") {
  if (!reply) return report(reply.error(), json);
  for (const std::string& remark : reply->remarks) text += printable(remark) + "\n";
  return print(json ? protocol::to_json(*reply) : text);
}

int reload_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool json = false;
  const Syntax syntax{
      .command = "admin reload",
      .synopsis = "[OPTIONS]",
      .about =
          "Read the configuration again, as SIGHUP does. A bad file leaves the old one in force.",
      .examples = "admin reload",
      .options = endpoint.after({json_option(json)})};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return print_remarks(ask_daemon<protocol::Remarks>(endpoint, protocol::ReloadRequest{}), json,
                       "The configuration is reloaded\n");
}

int drain_or_resume(const Strings& arguments, Syntax syntax, bool resume) {
  EndpointOptions endpoint;
  OptionalText reason;
  bool json = false;
  Strings operands;
  syntax.options = endpoint.after({json_option(json)});
  if (!resume)
    syntax.options.insert(syntax.options.begin(),
                          {"--reason", "TEXT", "Shown to everyone in status", &reason});
  syntax.operands = &operands;
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const protocol::DrainRequest request{split(join(operands, ","), ", "), reason.value_or(""),
                                       resume};
  // An empty argument, as from a variable that was never set, must not mean the whole machine.
  if (request.gpus.size() < operands.size())
    return report({Code::kUsage,
                   "an empty argument names no GPU; give an index or a UUID, or nothing for all"},
                  json);
  return print_remarks(ask_daemon<protocol::Remarks>(endpoint, request), json);
}

int drain_command(const Strings& arguments) {
  return drain_or_resume(
      arguments,
      {"admin drain", "[GPU...] [OPTIONS]",
       "Start no more jobs on these GPUs, or on any if none is named, until 'admin resume'. "
       "Running\n"
       "jobs go on. With all drained and empty, the daemon lets go of the driver for a reset.",
       "admin drain 3 --reason \"fan noise\"\nadmin drain --reason \"driver upgrade\""},
      false);
}

int resume_command(const Strings& arguments) {
  return drain_or_resume(
      arguments,
      {"admin resume", "[GPU...] [OPTIONS]",
       "Put drained or failed GPUs back in service. With none named, all drained ones.",
       "admin resume 3\nadmin resume"},
      true);
}

constexpr auto kCommands = std::to_array<Command>({
    {"drain", "Take GPUs out of service", drain_command},
    {"resume", "Put them back", resume_command},
    {"reload", "Read the configuration again", reload_command},
    {"promote", "Move queued jobs to the front of the queue", promote_command},
    {"notify-test", "Try each channel of notifications", notify_test_command},
});

}  // namespace

int admin_command(const Strings& arguments) {
  return CommandSet{" admin", "For root, and for the members of admin.group.", kCommands,
                    "admin drain 3 --reason \"fan noise\"\nadmin reload"}
      .dispatch(arguments);
}

}  // namespace gl::cli
