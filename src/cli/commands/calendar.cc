#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "os/clock.h"
#include "term/calendar_text.h"
#include "term/output.h"

namespace gl::cli {

int calendar_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool json = false;
  const Syntax syntax{
      .command = "calendar",
      .synopsis = "[OPTIONS]",
      .about =
          "Show who has reserved or booked GPUs, for each day of the coming week and after it.",
      .examples = "calendar\ncalendar --json",
      .options = endpoint.after({json_option(json)})};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto calendar = ask_daemon<protocol::Calendar>(endpoint, protocol::CalendarRequest{});
  if (!calendar) return report(calendar.error(), json);
  return print(json ? protocol::to_json(*calendar) : calendar_text(*calendar, os::wall_time()));
}

}  // namespace gl::cli
