// The commands that change several jobs, and report on each.

#include <algorithm>
#include <functional>

#include "cli/commands/commands.h"
#include "cli/commands/job_options.h"
#include "client/daemon_link.h"
#include "term/output.h"
#include "term/status_text.h"

namespace gl::cli {
namespace {

using protocol::JobOutcome;

struct Targets {
  EndpointOptions endpoint;
  Strings ids;
  Strings flagged_ids;
  bool any_user = false;
  bool json = false;

  std::vector<Option> after(std::vector<Option> own) {
    own.push_back({"--job-id", "ID", "Another way to name a job", &flagged_ids});
    own.push_back({"--any-user", "", "As an admin, act on other users' jobs too", &any_user});
    own.push_back(json_option(json));
    return endpoint.after(std::move(own));
  }

  /// Unless a flag gave it, a command's value follows its ids. Returns whether there is one.
  bool take_last(OptionalText& value) {
    if (!value && ids.size() + flagged_ids.size() > 1 && !ids.empty()) {
      value = ids.back();
      ids.pop_back();
    }
    return value.has_value();
  }
};

template <typename Message>
int send_and_report(Targets& targets, Message message, size_t least_ids,
                    const std::function<std::string(const JobOutcome&)>& describe) {
  targets.ids.insert(targets.ids.end(), targets.flagged_ids.begin(), targets.flagged_ids.end());
  const auto ids = parse_job_ids(targets.ids, least_ids);
  if (!ids) return report(ids.error(), targets.json);
  message.jobs = *ids;
  message.any_user = targets.any_user;
  const auto reply = ask_daemon<protocol::Outcomes>(targets.endpoint, message);
  if (!reply) return report(reply.error(), targets.json);

  std::optional<Error> first_error;
  for (const JobOutcome& outcome : reply->jobs) {
    if (!first_error) first_error = outcome.error;
    if (targets.json) continue;
    if (outcome.error) {
      say(outcome.error->message);
    } else {
      print(formatted("Job {} {}\n", outcome.id, describe(outcome)));
    }
  }
  if (targets.json) {
    print(protocol::to_json(protocol::OutcomesReport{*reply, first_error}));
  } else {
    if (reply->jobs.empty()) print("You have no active jobs\n");
    for (const std::string& warning : reply->warnings) say("warning: " + warning);
    if (reply->freshness.stale) say(stale_notice(reply->freshness));
  }
  return first_error ? exit_status_for(first_error->code) : 0;
}

std::string describe_kill(const JobOutcome& outcome) {
  const JobState state = outcome.state.value_or(JobState::kRunning);
  if (state == JobState::kRunning || state == JobState::kQueued) return "is being stopped";
  if (state == JobState::kCancelled) return "is cancelled";
  return formatted("has ended: {}", name_of(state));
}

int hold_or_release(const Strings& arguments, Syntax syntax, bool release) {
  Targets targets;
  syntax.options = targets.after({});
  syntax.operands = &targets.ids;
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return send_and_report(
      targets, protocol::HoldRequest{.release = release}, 1,
      [release](const JobOutcome& /*outcome*/) { return release ? "is released" : "is held"; });
}

}  // namespace

int kill_command(const Strings& arguments) {
  Targets targets;
  bool mine = false;
  const Syntax syntax{
      .command = "kill",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Stop jobs or sweeps. A waiting job leaves the queue. Every process of a running one\n"
          "gets SIGTERM, and SIGKILL if it is still there after the grace period.",
      .examples = "kill 12\nkill 12 13 14\nkill --mine\nkill --any-user 15",
      .options = targets.after({{"--mine", "", "All of your own jobs", &mine}}),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return send_and_report(targets, protocol::KillRequest{.mine = mine}, mine ? 0 : 1, describe_kill);
}

int hold_command(const Strings& arguments) {
  return hold_or_release(
      arguments,
      {"hold", "[OPTIONS] ID...",
       "Keep queued jobs, or the queued tasks of a sweep, from starting. They keep their place.",
       "hold 12"},
      false);
}

int release_command(const Strings& arguments) {
  return hold_or_release(
      arguments, {"release", "[OPTIONS] ID...", "Let held jobs start.", "release 12"}, true);
}

int priority_command(const Strings& arguments) {
  Targets targets;
  OptionalText value;
  const Syntax syntax{.command = "priority",
                      .synopsis = "[OPTIONS] ID... N",
                      .about =
                          "Set the priority of queued jobs. It orders your own jobs, the highest "
                          "first, and moves\nnone past anyone else's.",
                      .examples = "priority 12 10\npriority 13 14 -1",
                      .options = targets.after(
                          {{"--to", "N", "The priority, in place of the last argument", &value}}),
                      .operands = &targets.ids};
  Strings words = arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    // A negative number is no flag.
    if (to_integer<int>(words[i]).value_or(0) < 0 && (i == 0 || words[i - 1] != "--to"))
      words[i].insert(0, "--to=");
  }
  if (const auto status = parse_arguments(syntax, words)) return *status;
  if (!targets.take_last(value))
    return report(
        {Code::kUsage,
         formatted("priority needs a job and a number, as in '{} priority 12 10'", program_name())},
        targets.json);
  const auto priority = parse_priority(value.value_or(""));
  if (!priority) return report(priority.error(), targets.json);
  return send_and_report(
      targets, protocol::PriorityRequest{.priority = *priority}, 1,
      [&](const JobOutcome& /*outcome*/) { return formatted("now has priority {}", *priority); });
}

int promote_command(const Strings& arguments) {
  Targets targets;
  const Syntax syntax{
      .command = "admin promote",
      .synopsis = "[OPTIONS] ID...",
      .about =
          "Move queued jobs to the front of the queue, past other people's and past any promise.",
      .examples = "admin promote 12",
      .options = targets.endpoint.after({json_option(targets.json)}),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  return send_and_report(targets, protocol::PromoteRequest{}, 1, [](const JobOutcome& /*outcome*/) {
    return "is at the front of the queue";
  });
}

int extend_command(const Strings& arguments) {
  Targets targets;
  OptionalText extra;
  bool force = false;
  const Syntax syntax{
      .command = "extend",
      .synopsis = "[OPTIONS] ID... DURATION",
      .about =
          "Add to the time limit of queued or running jobs, up to the maximum, and as far as\n"
          "that delays no promised start.",
      .examples = "extend 12 2h\nextend 12 13 --time 30m",
      .options = targets.after(
          {{"--time,--by", "DURATION", "The time to add, in place of the last argument", &extra},
           {"--force", "", "As an admin, even if it breaks a promised start", &force}}),
      .operands = &targets.ids};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  if (!targets.take_last(extra))
    return report({Code::kUsage, formatted("extend needs a job and a time, as in '{} extend 12 2h'",
                                           program_name())},
                  targets.json);
  const auto by = parse_duration(extra.value_or(""));
  if (!by) return report(by.error(), targets.json);
  return send_and_report(targets, protocol::ExtendRequest{.by = *by, .force = force}, 1,
                         [](const JobOutcome& outcome) {
                           return "now has a time limit of " +
                                  format_duration(outcome.time_limit.value_or(Duration()));
                         });
}

}  // namespace gl::cli
