#include "cli/commands.h"
#include "cli/daemon_link.h"
#include "cli/output.h"

namespace gl::cli {

int admin_command(const Strings& arguments) {
  EndpointOptions endpoint;
  OptionalText email;
  bool json = false;
  Strings operands;
  const Syntax syntax{
      .command = "admin",
      .synopsis = "notify-test [OPTIONS]",
      .about = "notify-test sends a message on each configured channel, and says how each went.",
      .examples = "admin notify-test --email me@example.com",
      .options =
          endpoint.after({{"--email", "ADDRESS",
                           "Where the test mail goes (default: your mapped address)", &email},
                          json_option(json)}),
      .operands = &operands};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  if (operands != Strings{"notify-test"}) {
    return report({Code::kUsage, formatted("unknown admin command {}; use notify-test",
                                           quoted_value(join(operands, " ")))},
                  json);
  }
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

}  // namespace gl::cli
