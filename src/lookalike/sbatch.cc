#include <algorithm>
#include <filesystem>

#include "cli/session/submitter.h"
#include "client/job_wait.h"
#include "launch/job_environment.h"
#include "lookalike/allocation.h"
#include "lookalike/job_list.h"
#include "lookalike/job_text.h"
#include "lookalike/job_variables.h"
#include "lookalike/script.h"
#include "lookalike/values.h"
#include "model/sweep_plan.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/process.h"

namespace gl::lookalike {
namespace {

/// "0-99%4".
Result<> read_array(const Given& given, Spec& spec) {
  const auto text = given.value("array");
  if (!text) return {};
  const size_t mark = text->find('%');
  const auto most = mark == std::string::npos ? 0 : to_integer<int>(trim(text->substr(mark + 1)));
  spec.plan.array = text->substr(0, mark);
  if (spec.plan.array.empty() || most.value_or(-1) < 0)
    return bad_value("array", *text, "a list of indices", "0-99, 1,3,5, 0-90:10 or 0-99%4");
  const auto tasks = expand_sweep(spec.plan);
  if (!tasks) return pass_on(tasks);
  spec.plan.max_parallel = most.value_or(0);
  if (most > 0) spec.slurm_labels.push_back(formatted("throttle={}", spec.plan.max_parallel));
  std::vector<int> indices;
  for (const Task& task : *tasks) indices.push_back(task.index.value_or(0));
  std::sort(indices.begin(), indices.end());
  const int step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  const bool is_even = std::adjacent_find(indices.begin(), indices.end(), [step](int a, int b) {
                         return b - a != step;
                       }) == indices.end();
  spec.script.variables.insert(
      spec.script.variables.end(),
      {"SLURM_ARRAY_TASK_ID=%{task.index}", formatted("SLURM_ARRAY_TASK_COUNT={}", indices.size()),
       formatted("SLURM_ARRAY_TASK_MIN={}", indices.front()),
       formatted("SLURM_ARRAY_TASK_MAX={}", indices.back()),
       formatted("SLURM_ARRAY_TASK_STEP={}", is_even ? step : 1)});
  return {};
}

Result<> read_files(const Given& given, Spec& spec) {
  const auto appends = read_appending(given);
  if (!appends) return pass_on(appends);
  if (given.value("input").value_or("/dev/null") != "/dev/null")
    return cannot_honour("--input", "read the file in the script, with <");
  Script& script = spec.script;
  script.directory = os::real_path(given.value("chdir").value_or("."));
  if (std::error_code ignored; !script.directory.starts_with('/') ||
                               !std::filesystem::is_directory(script.directory, ignored))
    return fail(Code::kUsage,
                "the job's folder {} does not exist; make it, or choose another with --chdir",
                quoted_value(script.directory));
  const auto pattern = [&](const char* flag) {
    return given.text(flag) == "none" ? "/dev/null" : given.text(flag);
  };
  script.output = pattern("output");
  if (script.output.empty()) script.output = spec.plan.empty() ? "slurm-%j.out" : "slurm-%A_%a.out";
  script.batch.errors = pattern("error");
  script.batch.appends = *appends;
  if (given.has("open-mode"))
    script.variables.push_back(formatted("SLURM_OPEN_MODE={}", *appends ? 'a' : 't'));
  return {};
}

/// Mail goes out near the limit and at the end, so any type that asks for either turns it on.
Result<> read_mail(const Given& given, Spec& spec) {
  const Strings types = split(lower(given.text("mail-type")), ", ");
  const auto has = [&](std::initializer_list<std::string_view> starts) {
    return std::any_of(types.begin(), types.end(), [&](const std::string& type) {
      return std::any_of(starts.begin(), starts.end(),
                         [&](std::string_view start) { return type.starts_with(start); });
    });
  };
  if (has({"begin", "requeue"}))
    complain("--mail-type: no mail is sent when a job begins or is requeued", "warning");
  if (!has({"all", "end", "fail", "time_limit", "invalid_depend"})) return {};
  spec.script.batch.mails_success = has({"all", "end"});
  // A bare user name is left to the admin's list of addresses.
  if (given.text("mail-user").find('@') != std::string::npos)
    spec.email = trim(given.text("mail-user"));
  return {};
}

Result<> read_start(const Given& given, Spec& spec) {
  if (const auto begin = given.value("begin")) {
    spec.conditions.begin_at = parse_moment(*begin, os::wall_time(), true);
    if (!spec.conditions.begin_at)
      return bad_value("begin", *begin, "a time", "now+1hour, 22:00 or 2027-01-31T22:00");
  }
  if (lower(given.text("kill-on-invalid-dep")) == "no")
    return cannot_honour("--kill-on-invalid-dep=no", "such a job is always cancelled, so drop it");
  const auto* requeue = given.last_of({"requeue", "no-requeue"});
  if (requeue == nullptr) return {};
  spec.script.batch.restart =
      requeue->first == "requeue" ? Restart::kAlsoAfterReboot : Restart::kForbidden;
  spec.slurm_labels.push_back(formatted("requeue={:d}", requeue->first == "requeue"));
  return {};
}

/// A job of this name waits for the user's others that have it.
Result<> add_namesakes(cli::DaemonLink& link, Spec& spec) {
  const auto jobs = list_jobs(link, {.mine = true});
  if (!jobs) return pass_on(jobs);
  std::set<JobId> ids;
  for (const protocol::JobView& job : *jobs) {
    if (job_name(job) == spec.name) ids.insert(job.sweep.value_or(job.id));
  }
  spec.conditions.after_any.insert(spec.conditions.after_any.end(), ids.begin(), ids.end());
  return {};
}

/// "afterok:12:13", or an id alone for afterany.
Result<> add_dependency(cli::DaemonLink& link, const std::string& text, Spec& spec) {
  if (text == "singleton") return add_namesakes(link, spec);
  Strings parts = split(text, ":");
  if (parts.size() == 1 && !text.starts_with("after")) parts.insert(parts.begin(), "afterany");
  if (parts.size() < 2) return bad_value("dependency", text, "a kind with jobs", "afterok:12:13");
  Conditions& conditions = spec.conditions;
  std::vector<JobId>* ids = parts.front() == "afterok"      ? &conditions.after
                            : parts.front() == "afterany"   ? &conditions.after_any
                            : parts.front() == "afternotok" ? &conditions.after_failure
                                                            : nullptr;
  if (ids == nullptr || text.find('?') != std::string::npos) {
    return cannot_honour(
        formatted("--dependency {}", quoted_value(text)),
        "use afterok, afterany, afternotok or singleton, with commas between them");
  }
  const auto names = parse_job_names({parts.begin() + 1, parts.end()});
  if (!names) return fail(Code::kUsage, "--dependency: {}", names.error().message);
  for (const JobName& name : *names) {
    const auto found = resolve(link, name);
    if (!found) return pass_on(found);
    ids->insert(ids->end(), found->begin(), found->end());
  }
  return {};
}

Result<> read_dependencies(cli::DaemonLink& link, const Given& given, Spec& spec) {
  constexpr size_t kLongestShown = 256;
  const std::string text = given.text("dependency");
  for (const std::string& piece : split_list(text)) {
    if (auto added = add_dependency(link, lower(trim(piece)), spec); !added) return added;
  }
  if (!text.empty()) spec.slurm_labels.push_back("dependency=" + text.substr(0, kLongestShown));
  return {};
}

Result<std::string> script_text(const Given& line) {
  if (!line.has("wrap"))
    return read_script(line.operands.empty() ? std::nullopt : std::optional(line.operands.front()));
  if (!line.operands.empty() || trim(line.text("wrap")).empty())
    return fail(Code::kUsage, "--wrap takes the whole command, in one pair of quotes");
  return formatted("#!/bin/sh\n{}\n", line.text("wrap"));
}

Result<JobRequest> read_batch_job(const Given& given, std::string text) {
  const Strings& words = given.operands;
  const bool is_wrapped = words.empty() && given.has("wrap");
  const std::string source = is_wrapped ? "wrap" : (words.empty() ? "sbatch" : words.front());
  // A script that submits itself is known by a descriptor's number.
  const std::string name =
      source.starts_with("/proc/") ? "slurm_script" : source.substr(source.rfind('/') + 1);
  const auto shape = read_shape(given);
  auto job = shape ? read_allocation(given, *shape, name) : pass_on(shape);
  if (!job) return job;
  Spec& spec = job->spec;
  for (const auto read : {read_array, read_files, read_mail, read_start}) {
    if (auto done = read(given, spec); !done) return pass_on(done);
  }
  job->terms.held = given.has("hold");
  spec.script.batch.is_given = true;
  spec.script.batch.text = std::move(text);
  spec.script.shell = is_wrapped;
  for (const std::string& word :
       words.empty() ? Strings{given.value("wrap").value_or(source)} : words)
    spec.script.arguments.push_back(as_literal(word));
  if (!words.empty()) spec.slurm_labels.push_back("command=" + os::absolute_path(source));
  spec.script.variables.insert(
      spec.script.variables.end(),
      {"ENVIRONMENT=BATCH", "HOSTNAME=" + node_name(), "PWD=" + as_literal(spec.script.directory)});
  return job;
}

/// That of the job, or the highest of an array's tasks. A signal counts as 1.
Result<int> await_status(JobId id) {
  const auto ended = cli::JobWait({}, {id}).await();
  auto link = ended ? connect_to_daemon() : pass_on(ended);
  const auto jobs = link ? list_jobs(*link, {{{id}}, false, Duration()}) : pass_on(link);
  if (!jobs) return pass_on(jobs);
  int status = 0;
  for (const protocol::JobView& job : *jobs)
    status = std::max({status, ending_of(job).status, job.state == JobState::kSucceeded ? 0 : 1});
  return status;
}

Result<protocol::SubmitReply> submit(const Given& given, JobRequest job) {
  const auto endpoint = local_endpoint();
  auto link = endpoint ? cli::DaemonLink::connect(*endpoint) : pass_on(endpoint);
  const auto ready = link ? read_dependencies(*link, given, job.spec) : pass_on(link);
  if (!ready) return pass_on(ready);
  protocol::SubmitRequest request{std::move(job), cli::own_submit_environment(*endpoint)};
  Strings& environment = request.submitter.environment;
  for (const std::string& assignment : apply_export(given, environment))
    request.job.spec.script.variables.push_back(as_literal(assignment));
  if (!launch::value_in(environment, "TMPDIR")) environment.emplace_back("TMPDIR=/tmp");
  auto reply = link->ask<protocol::SubmitReply>(request);
  if (!reply && reply.error().code == Code::kNoDaemon)
    return fail(Code::kNoDaemon,
                "the daemon did not answer, so the job may or may not be queued; look at squeue");
  return reply;
}

Result<int> sbatch(const Given& line, const Strings& /*words*/) {
  const Syntax syntax = sbatch_command().syntax;
  auto text = script_text(line);
  auto given = text ? read_directives(line.has("wrap") ? "" : *text, syntax) : pass_on(text);
  if (!given) return pass_on(given);
  given->add_all(syntax.from_environment());
  given->add_all(line);
  auto job = read_batch_job(*given, std::move(*text));
  const auto reply = job ? submit(*given, std::move(*job)) : pass_on(job);
  if (!reply) return pass_on(reply);
  // Before the id, which programs take from the end of both streams together.
  for (const std::string& warning : reply->warnings) complain(warning, "warning");
  auto printed = given->has("parsable") ? put(formatted("{}\n", reply->id))
                 : given->has("quiet")  ? 0
                                        : put(formatted("Submitted batch job {}\n", reply->id));
  return printed && given->has("wait") ? await_status(reply->id) : printed;
}

}  // namespace

Command sbatch_command() {
  return {
      with_allocation_flags(
          {"sbatch [OPTIONS] (SCRIPT [ARGUMENT...] | --wrap=LINE)",
           "Queue a copy of a script. Its #SBATCH lines give options too.",
           {{"wrap", 0, "LINE", "A line for sh, in place of a script"},
            {"array", 'a', "LIST[%N]", "A task for each index, N at a time", "SBATCH_ARRAY_INX"},
            {"dependency", 'd', "KIND:ID", "afterok, afterany, afternotok; or singleton"},
            {"kill-on-invalid-dep", 0, "yes", "As is always done"},
            {"begin", 'b', "TIME", "Not before then: now+1hour, 22:00"},
            {"hold", 'H', "", "Not before 'scontrol release'"},
            {"requeue", 0, "", "Begin again after a reboot too"},
            {"no-requeue", 0, "", "Refuse 'scontrol requeue'"},
            {"mail-type", 0, "TYPES", "END, FAIL, TIME_LIMIT or ALL"},
            {"mail-user", 0, "ADDRESS", "Where mail goes"},
            {"input", 'i', "/dev/null", "As it always is"},
            {"wait-all-nodes", 0, "0|1", "Accepted: there is one"},
            {"parsable", 0, "", "Print the id alone"},
            {"verbose", 'v', "", "Accepted: there is no more to say"},
            {"wait", 'W', "", "Wait for the job, and exit as it did"}},
           {{"exclusive", 0,
             "the machine is shared, so ask for what you need with --gpus and --cpus-per-task"},
            {"get-user-env", 0, "begin the script with #!/bin/bash -l"}}}),
      sbatch};
}

}  // namespace gl::lookalike
