#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "os/clock.h"
#include "term/output.h"
#include "term/status_text.h"
#include "term/times.h"

namespace gl::cli {
namespace {

struct Filters {
  OptionalText user;
  bool mine = false;
  OptionalText agent;
  Strings states;
  OptionalText name;
  OptionalText sweep;
  OptionalText since;
  OptionalText limit;
};

Result<protocol::HistoryRequest> make_request(const Filters& filters) {
  protocol::HistoryRequest request{.user = filters.user.value_or(""),
                                   .mine = filters.mine,
                                   .name = filters.name.value_or(""),
                                   .agent = filters.agent.value_or("")};
  for (const std::string& name : split(lower(join(filters.states, ",")), ", ")) {
    const auto state = from_name<JobState>(name);
    if (!state || *state <= JobState::kRunning) {
      return fail(
          Code::kUsage,
          "--state {} is not how a job ends; use succeeded, failed, cancelled, timed_out or lost",
          quoted_value(name));
    }
    request.states.push_back(*state);
  }
  const auto sweep = filters.sweep ? parse_one_job_id({*filters.sweep}) : 0;
  if (!sweep) return pass_on(sweep);
  request.sweep = *sweep;
  if (filters.since) {
    const auto since = parse_past_time(*filters.since, os::wall_time());
    if (!since) return pass_on(since);
    request.since = *since;
  }
  const auto limit =
      number_flag("--limit", filters.limit, 1, filters.sweep || filters.since ? 10'000 : 50);
  if (!limit) return pass_on(limit);
  request.limit = *limit;
  return request;
}

}  // namespace

int history_command(const Strings& arguments) {
  EndpointOptions endpoint;
  Filters filters;
  bool json = false;
  const Syntax syntax{
      .command = "history",
      .synopsis = "[OPTIONS]",
      .about = "List jobs that have ended, the latest first.",
      .examples = "history --mine\nhistory --state failed,timed_out --since 7d\nhistory --sweep 12",
      .options = endpoint.after({
          {"--mine", "", "Only your own", &filters.mine},
          {"--user,-u", "NAME", "Only this user's", &filters.user},
          {"--agent", "NAME", "Only this agent's", &filters.agent},
          {"--state", "LIST", "succeeded, failed, cancelled, timed_out or lost", &filters.states},
          {"--name", "TEXT", "With this text in the name, command or parameters", &filters.name},
          {"--sweep", "ID", "The tasks of this sweep", &filters.sweep},
          {"--since", "TIME", "Ended since then: 7d, 2027-01-31", &filters.since},
          {"--limit,-n", "N", "At most this many (50; with --since or --sweep, 10000)",
           &filters.limit},
          json_option(json),
      })};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto request = make_request(filters);
  if (!request) return report(request.error(), json);
  const auto history = ask_daemon<protocol::History>(endpoint, *request);
  if (!history) return report(history.error(), json);
  if (json) return print(protocol::to_json(*history));
  const int status = print(history_text(history->jobs, StatusLayout::detect()));
  if (!filters.limit && std::ssize(history->jobs) == request->limit)
    say(formatted("these are the latest {}; --limit gives more", request->limit));
  return status;
}

}  // namespace gl::cli
