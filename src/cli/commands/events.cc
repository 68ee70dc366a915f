#include "cli/commands/commands.h"
#include "client/event_feed.h"
#include "term/output.h"

namespace gl::cli {
namespace {

std::string as_text(const std::string& line) {
  const auto news =
      protocol::decode_reply<protocol::JobEvent>(line).value_or(protocol::JobEvent{""});
  if (news.event != "job") return news.event == "missed" ? "Some events were missed\n" : "";
  const protocol::JobView& job = news.job;
  return formatted("Job {} of {}: {}{}{}\n", job.id, printable(job.user), name_of(job.state),
                   job.gpus.empty() ? "" : " on GPU " + comma_list(job.gpus),
                   job.reason.empty() ? "" : "; " + printable(job.reason));
}

/// Without the protocol's "ok", which comes first.
std::string as_json(const std::string& line) {
  return printable_json("{" + line.substr(line.find(',') + 1) + "\n");
}

}  // namespace

int events_command(const Strings& arguments) {
  EndpointOptions options;
  bool json = false;
  const Syntax syntax{.command = "events",
                      .synopsis = "[OPTIONS]",
                      .about =
                          "Print each change of a job as it happens, until interrupted. With "
                          "--json, one object on\neach line, and changes of the GPUs too.",
                      .examples = "events\nevents --json",
                      .options = options.after({json_option(json)})};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto endpoint = find_endpoint(options);
  if (!endpoint) return report(endpoint.error(), json);
  EventFeed feed(*endpoint);
  if (const auto opened = feed.open(); !opened) return report(opened.error(), json);
  for (;;) {
    for (const std::string& line : feed.next(std::chrono::hours(1))) {
      const int status = line.empty() ? 0 : print(json ? as_json(line) : as_text(line));
      if (status != 0) return status;
    }
  }
}

}  // namespace gl::cli
