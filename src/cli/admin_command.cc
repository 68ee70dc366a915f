#include "cli/command_set.h"
#include "cli/commands.h"
#include "cli/daemon_link.h"
#include "cli/output.h"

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

constexpr auto kCommands = std::to_array<Command>({
    {"reload", "Read the configuration again", reload_command},
    {"promote", "Move queued jobs to the front of the line", promote_command},
    {"notify-test", "Try each channel of notifications", notify_test_command},
});

}  // namespace

int admin_command(const Strings& arguments) {
  return CommandSet{" admin", "For root, and for the members of admin.group.", kCommands,
                    "admin reload\nadmin promote 12"}
      .dispatch(arguments);
}

}  // namespace gl::cli
