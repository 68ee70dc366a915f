#include "lookalike/job_list.h"
#include "lookalike/job_text.h"
#include "lookalike/values.h"
#include "model/sweep_plan.h"
#include "os/clock.h"
#include "os/process.h"

namespace gl::lookalike {
namespace {

Strings job_lines(const JobRow& row) {
  const protocol::JobView& job = *row.job;
  const auto limit = time_limit_of(job);
  const bool is_batch = job.kind == JobKind::kBackground;
  const std::string node = job.started_at ? node_name() : "";
  Strings lines{
      formatted(
          "JobId={}{} JobName={}", row.indices.empty() ? job.id : job.sweep.value_or(0),
          job.sweep ? formatted(" ArrayJobId={} ArrayTaskId={}", *job.sweep, row.tasks_text()) : "",
          job_name(job)),
      formatted("UserId={}({})", job.user, job.uid),
      formatted("Nice={} Account={} QOS={}", -int64_t{job.priority},
                label(job, "account", "(null)"), qos_of(job)),
      formatted("JobState={} Reason={} Dependency={}", state_of(job).name, reason_of(job),
                dependency_text(job)),
      formatted("Requeue={} Restarts={} BatchFlag={:d} ExitCode={}",
                label(job, "requeue", is_batch ? "1" : "0"), job.attempt - 1, is_batch,
                exit_text(job.ended_at ? ending_of(job) : Ending())),
      formatted("RunTime={} TimeLimit={}", long_clock(run_time(job)),
                limit ? long_clock(*limit) : "UNLIMITED"),
      "SubmitTime=" + format_moment(job.submitted_at),
      formatted("StartTime={} EndTime={}", format_moment(start_of(job)),
                format_moment(end_of(job))),
      "Partition=" + partition_of(job),
      "NodeList=" + node,
      formatted("NumNodes=1 NumCPUs={} NumTasks={} CPUs/Task={}", cpus_of(job),
                label(job, "tasks", "1"), label(job, "cpus_per_task", "1")),
      "ReqTRES=" + resources_text(job),
      "AllocTRES=" + (job.started_at ? resources_text(job) : "(null)"),
      "MinMemoryNode=" + format_memory(job.host.ram_mib.value_or(0)),
      "Command=" + command_text(job),
      "WorkDir=" + job.directory.value_or("(null)")};
  if (!node.empty()) lines.push_back("BatchHost=" + node);
  if (!job.gpus.empty())
    lines.push_back(formatted("GRES=gpu:{}(IDX:{})", job.count, comma_list(job.gpus)));
  if (!label(job, "comment").empty()) lines.push_back("Comment=" + label(job, "comment"));
  if (job.stdout_path) {
    lines.insert(lines.end(), {"StdErr=" + job.stderr_path.value_or(""), "StdIn=/dev/null",
                               "StdOut=" + *job.stdout_path});
  }
  return lines;
}

Result<int> show_jobs(const Strings& texts, bool is_one_line) {
  const auto names = parse_job_names(texts);
  auto link = names ? connect_to_daemon() : pass_on(names);
  if (!link) return pass_on(link);
  const auto jobs = list_jobs(
      *link, {*names, false, names->empty() ? os::wall_time() - kRecentlyEnded : Duration()});
  if (!jobs) return pass_on(jobs);
  if (jobs->empty() && names->empty()) return put("No jobs in the system\n");
  if (jobs->empty())
    return as_invalid_id({Code::kNotFound, formatted("there is no job {}", join(texts, " "))});
  std::string text;
  for (const JobRow& row : rows_of(*jobs, names->empty() || names->front().indices.empty()))
    text += join(job_lines(row), is_one_line ? " " : "\n   ", printable) +
            (is_one_line ? "\n" : "\n\n");
  return put(text);
}

/// Scripts take the first of these as the address of their rank 0.
Result<int> show_hostnames(const Strings& texts) {
  const auto list = texts.empty() ? os::environment_value("SLURM_JOB_NODELIST") : join(texts, ",");
  const auto hosts = list ? expand_hosts(*list) : std::nullopt;
  if (!hosts || hosts->empty())
    return fail(Code::kUsage, "show hostnames needs a list like node[1-3], or a job around it");
  return put(join(*hosts, "\n", printable) + "\n");
}

Result<int> show(const Strings& words, bool is_one_line) {
  const std::string subject = words.empty() ? "" : words.front().substr(0, words.front().find('='));
  Strings rest(words.begin() + (words.empty() ? 0 : 1), words.end());
  if (!words.empty() && subject != words.front())
    rest.push_back(words.front().substr(subject.size() + 1));
  const std::string kind = lower(subject);
  if (kind == "job" || kind == "jobs" || kind == "jobid") return show_jobs(rest, is_one_line);
  if (kind == "hostname" || kind == "hostnames") return show_hostnames(rest);
  if (kind == "config") {
    return put(formatted("{:23} = {}\n{:23} = {}\n{:23} = {} sec\n", "ClusterName", kClusterName,
                         "MaxArraySize", kMostTasks, "MinJobAge",
                         kRecentlyEnded / std::chrono::seconds(1)));
  }
  return cannot_honour(formatted("show {}", quoted_value(subject)),
                       "show a job, hostnames or config, or use sinfo or 'gpuq status'");
}

Result<int> act_on_jobs(const std::string& verb, Strings texts, bool any_user) {
  for (std::string& text : texts) {
    if (lower(text).starts_with("job")) text.erase(0, text.find('=') + 1);  // "JobId=12".
  }
  const auto names = parse_job_names(texts);
  if (names && names->empty())
    return fail(Code::kUsage, "{0} needs a job; write it like 'scontrol {0} 12'", verb);
  auto link = names ? connect_to_daemon() : pass_on(names);
  if (!link) return pass_on(link);
  std::vector<JobId> ids;
  for (const JobName& name : *names) {
    const auto found = resolve(*link, name);
    if (!found) return as_invalid_id(found.error());
    ids.insert(ids.end(), found->begin(), found->end());
  }
  if (verb == "requeue") return change_jobs(*link, protocol::RequeueRequest{ids, any_user});
  return change_jobs(*link, protocol::HoldRequest{ids, any_user, verb == "release"});
}

Result<int> scontrol(const Given& given, const Strings& /*words*/) {
  if (given.operands.empty())
    return fail(Code::kUsage, "give a command: show job, requeue, hold or release");
  const std::string verb = lower(given.operands.front());
  const Strings rest(given.operands.begin() + 1, given.operands.end());
  if (verb == "show") return show(rest, given.has("oneliner"));
  if (verb == "requeue" || verb == "hold" || verb == "uhold" || verb == "release")
    return act_on_jobs(verb, rest, given.has("any-user"));
  return cannot_honour(quoted_value(given.operands.front()),
                       verb == "update" ? "use 'gpuq update' or 'gpuq extend'"
                                        : "use show, requeue, hold or release");
}

}  // namespace

Command scontrol_command() {
  return {{"scontrol [OPTIONS] (show job [ID] | show hostnames [LIST] | show config |\n"
           "                           requeue ID... | hold ID... | release ID...)",
           "Show a job, have one that runs begin again, or keep one from starting.",
           {{"oneliner", 'o', "", "A line for each job"},
            {"details", 'd', "", "Accepted: a job's GPUs are always shown"},
            {"any-user", 0, "", "For admins: other users' jobs too"},
            {"quiet", 'Q', "", "Accepted: it says only what goes wrong"},
            {"clusters", 'M', "NAME", "Accepted: there is one"}},
           {{"json", 0, "use 'gpuq show --json'"}}},
          scontrol};
}

}  // namespace gl::lookalike
