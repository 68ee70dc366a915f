// events, and the views that are programs of their own so that `run` does not load their libraries.

#include "cli/commands.h"
#include "cli/event_feed.h"
#include "cli/output.h"
#include "launch/command.h"
#include "os/spawn.h"

namespace gl::cli {
namespace {

int become_companion(const char* name, Strings arguments) {
  const auto program = os::find_companion(name);
  if (!program) return report(program.error());
  arguments.insert(arguments.begin(), *program);
  const auto [status, message] = launch::become_command({arguments});
  say(message);
  return status;
}

std::string as_text(const std::string& line) {
  constexpr std::string_view kJob = R"({"ok":true,"event":"job","job":{)";
  if (!line.starts_with(kJob))
    return line.find("missed") < kJob.size() ? "Some events were missed\n" : "";
  const auto job = protocol::decode_reply<protocol::JobView>(
      R"({"ok":true,)" + line.substr(kJob.size(), line.size() - kJob.size() - 1));
  if (!job) return "";
  return formatted("Job {} of {}: {}{}{}\n", job->id, printable(job->user), name_of(job->state),
                   job->gpus.empty() ? "" : " on GPU " + comma_list(job->gpus),
                   job->reason.empty() ? "" : "; " + printable(job->reason));
}

}  // namespace

int top_command(const Strings& arguments) { return become_companion("gpu-lease-top", arguments); }
int web_command(const Strings& arguments) { return become_companion("gpu-lease-web", arguments); }
int mcp_command(const Strings& arguments) { return become_companion("gpu-lease-mcp", arguments); }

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
      const std::string whole = line.empty() ? R"({"ok":true,"event":"missed"})" : line;
      if (const int status =
              print(json ? "{" + whole.substr(whole.find(',') + 1) + "\n" : as_text(whole));
          status != 0)
        return status;
    }
  }
}

}  // namespace gl::cli
