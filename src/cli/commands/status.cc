#include <algorithm>
#include <map>

#include "cli/commands/commands.h"
#include "client/job_wait.h"
#include "os/clock.h"
#include "term/output.h"
#include "term/status_text.h"

namespace gl::cli {
namespace {

int print_leases(const EndpointOptions& endpoint, bool json) {
  const auto table = ask_daemon<protocol::LeaseTable>(endpoint, protocol::LeaseTableRequest{});
  if (!table) return report(table.error(), json);
  if (json) return print(protocol::to_json(*table));
  std::map<int, std::string> by_index;
  for (const auto& [gpu, lease] : table->leases) by_index[to_integer<int>(gpu).value_or(0)] = lease;
  std::string text;
  for (const auto& [index, lease] : by_index) text += formatted("{} {}\n", index, lease);
  return print(text);
}

int print_json(const EndpointOptions& endpoint, const protocol::JobSelection& only) {
  auto link = DaemonLink::connect(endpoint);
  auto text = link ? link->ask_line(protocol::OverviewRequest{.only = only}) : pass_on(link);
  if (text) text = protocol::reply_to_json(std::move(*text));
  return text ? print(*text) : report(text.error(), true);
}

/// Failed jobs have left the queue, and would otherwise go unnoticed.
std::vector<protocol::JobView> recent_failures(const EndpointOptions& endpoint,
                                               const std::string& agent) {
  const protocol::HistoryRequest request{
      .mine = true,
      .states = {JobState::kFailed, JobState::kTimedOut, JobState::kLost},
      .since = os::wall_time() - std::chrono::hours(24),
      .limit = 3,
      .agent = agent,
      .folded = true,
      .submitted = true};
  return ask_daemon<protocol::History>(endpoint, request).value_or(protocol::History()).jobs;
}

/// Says what has become of the named jobs that are not active. Returns the exit status.
int explain_absent(const EndpointOptions& endpoint, const std::vector<JobId>& ids) {
  int status = 0;
  for (const JobId id : ids) {
    const auto job = ask_daemon<protocol::JobView>(endpoint, protocol::ShowRequest{id});
    if (!job) status = report(job.error());
    if (job && job->ended_at) print(fitted("Job " + end_of(*job)));
  }
  return status;
}

int print_text(const EndpointOptions& endpoint, const protocol::JobSelection& only, bool detailed) {
  constexpr size_t kMostExplained = 20;
  StatusLayout layout = StatusLayout::detect(detailed);
  layout.is_narrowed = only.is_narrow();
  const bool is_screen = layout.width.has_value();
  const auto overview = ask_daemon<protocol::Overview>(
      endpoint, protocol::OverviewRequest{
                    .table = !detailed && !is_screen, .only = only, .folded = is_screen});
  if (!overview) return report(overview.error());
  const std::string failures = is_screen && only.user.empty() && only.jobs.empty()
                                   ? failures_text(recent_failures(endpoint, only.agent), layout)
                                   : "";
  layout.height -=
      std::min<size_t>(layout.height, std::count(failures.begin(), failures.end(), '\n'));
  const int status = print(status_text(*overview, layout) + failures);
  return status != 0 || only.jobs.size() > kMostExplained ? status
                                                          : explain_absent(endpoint, only.jobs);
}

}  // namespace

int status_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool detailed = false;
  bool leases = false;
  bool json = false;
  protocol::JobSelection only;
  OptionalText user;
  OptionalText agent;
  Strings ids;
  const Syntax syntax{
      .command = "status",
      .synopsis = "[OPTIONS] [ID...]",
      .about =
          "Show the GPUs, and the jobs that hold or wait for them. On a terminal a sweep is one "
          "row,\n"
          "and its id shows its tasks.",
      .examples = "status\nstatus --mine\nstatus 12\nstatus --detailed\nstatus --json",
      .options = endpoint.after({
          {"--mine", "", "Only your own jobs", &only.mine},
          {"--user,-u", "NAME", "Only this user's", &user},
          {"--agent", "NAME", "Only this agent's", &agent},
          {"--detailed", "", "Add every name of each GPU, its processes, and why jobs wait",
           &detailed},
          {"--leases", "", "Two columns: each leased GPU's index, and its lease", &leases},
          json_option(json),
      }),
      .operands = &ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  if (leases) return print_leases(endpoint, json);
  const auto jobs = parse_job_ids(ids, ids.size());
  if (!jobs) return report(jobs.error(), json);
  // A script whose variable was never set must not get everyone's jobs.
  if (user == "" || agent == "")
    return report(
        {Code::kUsage, formatted("{} is empty; give a name", user == "" ? "--user" : "--agent")},
        json);
  only = {only.mine, user.value_or(""), agent.value_or(""), *jobs};
  std::sort(only.jobs.begin(), only.jobs.end());
  return json ? print_json(endpoint, only) : print_text(endpoint, only, detailed);
}

}  // namespace gl::cli
