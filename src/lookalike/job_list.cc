#include "lookalike/job_list.h"

#include <pwd.h>

#include <algorithm>
#include <csignal>

#include "lookalike/job_text.h"
#include "lookalike/values.h"
#include "model/sweep_plan.h"

namespace gl::lookalike {
namespace {

using protocol::JobView;

constexpr int kMostHistoryRows = 100'000;

Result<JobName> parse_job_name(std::string_view text) {
  if (text.find('.') != std::string_view::npos)
    return cannot_honour(formatted("the step {}", quoted_value(text)), "name its whole job");
  const size_t mark = text.find('_');
  JobName name{to_integer<JobId>(text.substr(0, mark)).value_or(0)};
  std::string indices(mark == std::string_view::npos ? "*" : text.substr(mark + 1));
  if (indices.starts_with('[') && indices.ends_with(']'))
    indices = indices.substr(1, indices.find_first_of("%]") - 1);
  const auto tasks = indices == "*" ? std::vector<Task>() : expand_sweep({indices});
  if (name.id <= 0 || !tasks || indices.empty())
    return fail(Code::kUsage, "{} is not a job's id; write it like 12, 12_3 or 12_[1-3]",
                quoted_value(text));
  for (const Task& task : *tasks) name.indices.insert(task.index.value_or(0));
  return name;
}

Result<> add_history(cli::DaemonLink& link, protocol::HistoryRequest request, Jobs& jobs) {
  request.limit = kMostHistoryRows;
  auto history = link.ask<protocol::History>(request);
  if (!history) return pass_on(history);
  std::move(history->jobs.begin(), history->jobs.end(), std::back_inserter(jobs));
  return {};
}

/// Asked for after the active jobs, so that one that ends in between is not missed.
Result<Jobs> list_ended(cli::DaemonLink& link, const JobQuery& query, const std::vector<JobId>& ids,
                        const Jobs& active) {
  Jobs ended;
  // An array's own record ends no earlier than its tasks.
  auto read =
      add_history(link, {.mine = query.mine, .since = query.ended_since, .jobs = ids}, ended);
  std::set<JobId> arrays;
  for (const Jobs* jobs : std::initializer_list<const Jobs*>{&active, &ended}) {
    for (const JobView& job : *jobs) {
      const JobId array = job.tasks ? job.id : job.sweep.value_or(0);
      if (std::binary_search(ids.begin(), ids.end(), array)) arrays.insert(array);
    }
  }
  for (const JobId array : arrays) {
    if (read) read = add_history(link, {.sweep = array, .since = query.ended_since}, ended);
  }
  if (!read) return pass_on(read);
  return ended;
}

bool is_among(const Strings& wanted, const std::string& value) {
  return wanted.empty() || std::find(wanted.begin(), wanted.end(), value) != wanted.end();
}

}  // namespace

bool JobName::names(const JobView& job) const {
  if (indices.empty()) return job.id == id || job.sweep == id;
  return job.sweep == id && indices.contains(array_index(job));
}

Result<std::vector<JobName>> parse_job_names(const Strings& texts) {
  std::vector<JobName> names;
  for (const std::string& text : texts) {
    const Strings pieces = split_list(text);
    // An empty id, as from a variable that was never set, must not mean every job.
    if (pieces.empty()) return fail(Code::kUsage, "a job's id is empty; write it like 12 or 12_3");
    for (const std::string& piece : pieces) {
      auto name = parse_job_name(trim(piece));
      if (!name) return pass_on(name);
      names.push_back(std::move(*name));
    }
  }
  return names;
}

Result<std::vector<JobId>> resolve(cli::DaemonLink& link, const JobName& name) {
  if (name.indices.empty()) return std::vector{name.id};
  const auto array = link.ask<JobView>(protocol::ShowRequest{name.id, true});
  if (!array) return pass_on(array);
  // `gpuq rerun` makes of one task a job that is its own array.
  if (!array->tasks && array->task.index && name.indices == std::set{*array->task.index})
    return std::vector{name.id};
  const SweepPlan plan = array->request.value_or(JobRequest()).spec.plan;
  const auto tasks =
      plan.params.empty() && !plan.array.empty() ? expand_sweep(plan) : std::vector<Task>();
  std::vector<JobId> ids;
  for (int position = 0; tasks && position < array->tasks.value_or(0); ++position) {
    const int index = tasks->empty() ? position : tasks->at(position).index.value_or(0);
    if (name.indices.contains(index)) ids.push_back(name.id + 1 + position);
  }
  if (!ids.empty()) return ids;
  return fail(Code::kNotFound, "job {0} has no task {1}; 'sacct -j {0}' lists its tasks", name.id,
              *name.indices.begin());
}

Failure as_invalid_id(const Error& error) {
  if (error.code != Code::kNotFound) return Failure(error);
  return fail(error.code, "Invalid job id specified: {}", error.message);
}

Result<Jobs> list_jobs(cli::DaemonLink& link, const JobQuery& query) {
  std::set<JobId> unique;
  for (const JobName& name : query.names) unique.insert(name.id);
  const std::vector<JobId> ids(unique.begin(), unique.end());
  auto overview = link.ask<protocol::Overview>(
      protocol::OverviewRequest{.only = {.mine = query.mine, .jobs = ids}});
  if (!overview) return pass_on(overview);
  Jobs jobs = std::move(overview->jobs);
  auto ended = query.ended_since ? list_ended(link, query, ids, jobs) : Jobs();
  if (!ended) return ended;
  std::set<JobId> listed;
  std::erase_if(*ended, [&](const JobView& job) { return !listed.insert(job.id).second; });
  std::erase_if(jobs, [&](const JobView& job) { return listed.contains(job.id); });
  std::move(ended->begin(), ended->end(), std::back_inserter(jobs));
  std::erase_if(jobs, [&](const JobView& job) {
    return job.tasks || !label(job, "step").empty() ||
           (!ids.empty() && std::none_of(query.names.begin(), query.names.end(),
                                         [&](const JobName& name) { return name.names(job); }));
  });
  return jobs;
}

Result<> filter_jobs(Jobs& jobs, const Given& given) {
  Strings states;
  for (const std::string& text : given.list("states")) {
    const auto state = lower(text) == "all" ? "" : state_named(text);
    if (!state) return bad_value("states", text, "a state of a job", "PENDING, R or all");
    states.emplace_back(*state);
  }
  if (std::count(states.begin(), states.end(), "") > 0) states.clear();
  const Strings users = given.list("user");
  for (const std::string& user : users) {
    const auto is_theirs = [&](const JobView& job) { return job.user == user; };
    if (!to_integer<uint32_t>(user) && std::none_of(jobs.begin(), jobs.end(), is_theirs) &&
        ::getpwnam(user.c_str()) == nullptr)
      return bad_value("user", user, "a user of this machine", "$USER");
  }
  const Strings names = given.list("name");
  const Strings partitions = given.list("partition");
  const Strings accounts = given.list("account");
  const Strings qualities = given.list("qos");
  std::erase_if(jobs, [&](const JobView& job) {
    return !(is_among(users, job.user) || is_among(users, std::to_string(job.uid))) ||
           !is_among(names, job_name(job)) || !is_among(partitions, partition_of(job)) ||
           !is_among(accounts, label(job, "account")) || !is_among(qualities, qos_of(job)) ||
           !is_among(states, state_of(job).name);
  });
  return {};
}

Result<int> change_jobs(cli::DaemonLink& link, const protocol::ClientMessage& request,
                        bool tells_of_unknown) {
  // This may be a process of the job that it stops, and its caller would take its death for a
  // refusal.
  (void)std::signal(SIGTERM, SIG_IGN);
  const auto outcomes = link.ask<protocol::Outcomes>(request);
  if (!outcomes) return pass_on(outcomes);
  for (const std::string& warning : outcomes->warnings) complain(warning, "warning");
  int status = 0;
  for (const protocol::JobOutcome& job : outcomes->jobs) {
    if (!job.error || (job.error->code == Code::kNotFound && !tells_of_unknown)) continue;
    complain(job.error->message);
    status = 1;
  }
  return status;
}

}  // namespace gl::lookalike
