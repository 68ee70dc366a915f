#include <csignal>

#include "lookalike/job_list.h"
#include "os/process.h"
#include "os/signal_names.h"

namespace gl::lookalike {
namespace {

Result<std::vector<JobId>> jobs_to_cancel(cli::DaemonLink& link, const Given& given,
                                          bool only_signals) {
  const auto names = parse_job_names(given.operands);
  if (!names) return pass_on(names);
  std::vector<JobId> ids;
  const auto* filter =
      given.last_of({"me", "user", "name", "states", "partition", "account", "qos"});
  if (filter == nullptr) {
    if (names->empty())
      return fail(Code::kUsage, "no job is named; give ids, or a filter such as --me or --name");
    for (const JobName& name : *names) {
      auto found = resolve(link, name);
      if (!found && found.error().code != Code::kNotFound) return found;
      if (found) ids.insert(ids.end(), found->begin(), found->end());
    }
    return ids;
  }
  // An empty filter, as from a variable that was never set, must not mean every job.
  for (const char* flag : {"user", "name", "states", "partition", "account", "qos"}) {
    if (given.has(flag) && given.list(flag).empty())
      return fail(Code::kUsage, "--{} is empty; give a value, or --me for all your jobs", flag);
  }
  auto jobs =
      list_jobs(link, {*names, given.has("me") || (!given.has("user") && !given.has("any-user"))});
  const auto filtered = jobs ? filter_jobs(*jobs, given) : pass_on(jobs);
  if (!filtered) return pass_on(filtered);
  for (const protocol::JobView& job : *jobs) {
    // Grid Engine stops its own jobs, and a job that waits has nothing to signal.
    if (job.kind != JobKind::kExternal && (job.started_at || !only_signals)) ids.push_back(job.id);
  }
  return ids;
}

Result<int> scancel(const Given& line, const Strings& /*words*/) {
  const auto signal = os::signal_named(trim(line.value("signal").value_or("KILL")));
  if (!signal) return bad_value("signal", line.text("signal"), "a signal", "USR1 or 10");
  auto link = connect_to_daemon();
  const auto ids = link ? jobs_to_cancel(*link, line, signal != SIGKILL) : pass_on(link);
  if (!ids) return pass_on(ids);
  const bool any_user = line.has("any-user");
  // As on Slurm, SIGKILL cancels, and a job that is unknown is no error.
  if (signal == SIGKILL) {
    const std::string agent = os::own_agent();
    return change_jobs(*link,
                       protocol::KillRequest{.jobs = *ids, .any_user = any_user, .by_agent = agent},
                       line.has("verbose"));
  }
  const SignalTarget target = line.has("full")    ? SignalTarget::kAll
                              : line.has("batch") ? SignalTarget::kCommand
                                                  : SignalTarget::kTasks;
  return change_jobs(*link, protocol::SignalRequest{*ids, any_user, *signal, target});
}

}  // namespace

Command scancel_command() {
  return {{"scancel [OPTIONS] [ID | ID_INDEX | ID_[RANGE]]...",
           "Stop jobs, or signal them.",
           {{"me", 0, "", "All of yours, whichever command made them"},
            {"user", 'u', "USER", "Only theirs"},
            {"name", 'n', "NAME", "Only those of this name", nullptr, "jobname"},
            {"states", 't', "STATE", "PENDING or RUNNING", nullptr, "state"},
            {"partition", 'p', "NAME", "Only those with this label"},
            {"account", 'A', "NAME", "Only those with this label"},
            {"qos", 'q', "NAME", "Only those with this label"},
            {"signal", 's', "SIGNAL", "Send this to the tasks of srun"},
            {"batch", 'b', "", "Send it to the script alone"},
            {"full", 'f', "", "Send it to every process"},
            {"any-user", 0, "", "For admins: other users' jobs too"},
            {"verbose", 'v', "", "Tell of ids that are unknown"},
            {"quiet", 'Q', "", "Do not, as is usual"},
            {"clusters", 'M', "NAMES", "Accepted: there is one"}},
           {{"interactive", 'i', "look at squeue first"}}},
          scancel};
}

}  // namespace gl::lookalike
