#include <algorithm>
#include <unordered_map>

#include "lookalike/columns.h"
#include "lookalike/job_list.h"
#include "lookalike/job_text.h"
#include "lookalike/values.h"
#include "os/clock.h"
#include "term/times.h"

namespace gl::lookalike {
namespace {

std::string or_else(const std::string& text, const char* otherwise) {
  return text.empty() ? otherwise : text;
}

std::string nodes_of(const JobRow& row) { return row.job->started_at ? node_name() : ""; }

std::string limit_less(const JobRow& row, Duration used) {
  const auto limit = time_limit_of(*row.job);
  return limit ? short_clock(*limit - std::chrono::floor<std::chrono::seconds>(used)) : "UNLIMITED";
}

std::string place_text(const JobRow& row) {
  const std::string_view reason = reason_of(*row.job);
  return reason == "None" && row.job->started_at ? node_name() : formatted("({})", reason);
}

/// As on a Slurm that serves jobs in order: it falls along the queue, and is 0 for one that is
/// held.
int64_t priority_of(const JobRow& row) {
  constexpr int64_t kHighest = 4'294'901'759;
  const protocol::JobView& job = *row.job;
  if (job.started_at) return kHighest;
  return job.place ? kHighest - *job.place : (job.held ? 0 : 1);
}

std::string gpus_text(const JobRow& row) {
  return row.job->count > 0 ? formatted("gres/gpu:{}", row.job->count) : "N/A";
}

std::string cpus_text(const JobRow& row) { return std::to_string(cpus_of(*row.job)); }

std::string tres_text(const JobRow& row) { return resources_text(*row.job); }

using Row = const JobRow&;

constexpr auto kQueueFields = std::to_array<Field<JobRow>>({
    {{'i', "jobarrayid", "JOBID"}, [](Row row) { return row.id_text(); }},
    {{'A', "jobid", "JOBID"},
     [](Row row) {
       return std::to_string(row.indices.empty() ? row.job->id : row.job->sweep.value_or(0));
     }},
    {{'F', "arrayjobid", "ARRAY_JOB_ID"},
     [](Row row) { return std::to_string(row.job->sweep.value_or(row.job->id)); }},
    {{'K', "arraytaskid", "ARRAY_TASK_ID"},
     [](Row row) { return or_else(row.tasks_text(), "N/A"); }},
    {{'j', "name", "NAME"}, [](Row row) { return job_name(*row.job); }},
    {{'u', "username", "USER"}, [](Row row) { return row.job->user; }},
    {{'U', "userid", "UID"}, [](Row row) { return std::to_string(row.job->uid); }},
    {{'t', "statecompact", "ST"}, [](Row row) { return std::string(state_of(*row.job).code); }},
    {{'T', "state", "STATE"}, [](Row row) { return std::string(state_of(*row.job).name); }},
    {{'r', "reason", "REASON"}, [](Row row) { return std::string(reason_of(*row.job)); }},
    {{'R', "reasonlist", "NODELIST(REASON)"}, place_text},
    {{'N', "nodelist", "NODELIST"}, nodes_of},
    {{'B', "batchhost", "EXEC_HOST"}, [](Row row) { return or_else(nodes_of(row), "n/a"); }},
    {{'M', "timeused", "TIME"}, [](Row row) { return short_clock(run_time(*row.job)); }},
    {{'l', "timelimit", "TIME_LIMIT"}, [](Row row) { return limit_less(row, {}); }},
    {{'L', "timeleft", "TIME_LEFT"}, [](Row row) { return limit_less(row, run_time(*row.job)); }},
    {{'V', "submittime", "SUBMIT_TIME"},
     [](Row row) { return format_moment(row.job->submitted_at); }},
    {{'S', "starttime", "START_TIME"},
     [](Row row) { return format_moment(start_of(*row.job), "N/A"); }},
    {{'e', "endtime", "END_TIME"}, [](Row row) { return format_moment(end_of(*row.job), "N/A"); }},
    {{'D', "numnodes", "NODES"}, [](Row /*row*/) { return std::string("1"); }},
    {{'C', "numcpus", "CPUS"}, cpus_text},
    {{0, "numtasks", "TASKS"}, [](Row row) { return label(*row.job, "tasks", "1"); }},
    {{'m', "minmemory", "MIN_MEMORY"},
     [](Row row) { return format_memory(row.job->host.ram_mib.value_or(0)); }},
    {{'c', "mincpus", "MIN_CPUS"}, cpus_text},
    {{'b', "tres-per-node", "TRES_PER_NODE"}, gpus_text},
    {{0, "tres-per-job", "TRES_PER_JOB"}, gpus_text},
    {{0, "gres", "TRES_PER_NODE"}, gpus_text},
    {{0, "tres", "TRES_ALLOC"}, tres_text},
    {{'Q', "prioritylong", "PRIORITY"}, [](Row row) { return std::to_string(priority_of(row)); }},
    {{'p', "priority", "PRIORITY"},
     [](Row row) { return formatted("{:.14f}", static_cast<double>(priority_of(row)) / UINT32_MAX); }},
    {{0, "tres-alloc", "TRES_ALLOC"}, tres_text},
    {{'P', "partition", "PARTITION"}, [](Row row) { return partition_of(*row.job); }},
    {{'a', "account", "ACCOUNT"}, [](Row row) { return label(*row.job, "account", "(null)"); }},
    {{'q', "qos", "QOS"}, [](Row row) { return qos_of(*row.job); }},
    {{'k', "comment", "COMMENT"}, [](Row row) { return label(*row.job, "comment", "(null)"); }},
    {{'w', "wckey", "WCKEY"}, [](Row row) { return label(*row.job, "wckey", "(null)"); }},
    {{'E', "dependency", "DEPENDENCY"}, [](Row row) { return dependency_text(*row.job); }},
    {{'y', "nice", "NICE"}, [](Row row) { return std::to_string(-int64_t{row.job->priority}); }},
    {{'Z', "workdir", "WORK_DIR"}, [](Row row) { return row.job->directory.value_or("(null)"); }},
    {{'o', "command", "COMMAND"}, [](Row row) { return command_text(*row.job); }},
    {{0, "stdout", "STDOUT"}, [](Row row) { return row.job->stdout_path.value_or(""); }},
    {{0, "stderr", "STDERR"}, [](Row row) { return row.job->stderr_path.value_or(""); }},
    {{0, "restartcnt", "RESTART_COUNT"},
     [](Row row) { return std::to_string(row.job->attempt - 1); }},
});

const char* usual_queue_format(const Given& given) {
  if (given.has("start")) return "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %R";
  return given.has("long") ? "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
                           : "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
}

/// What sorts before a field's text. Numbers and times go by their length, which puts 9 before 10.
int64_t rank_of(char letter, const JobRow& row, const std::string& text) {
  switch (letter) {
    case 'i': return row.job->id;
    case 'm': return static_cast<int64_t>(row.job->host.ram_mib.value_or(0));
    case 'y': return -int64_t{row.job->priority};
    default:
      return std::string_view("AFKUMlLCcQ").find(letter) != std::string_view::npos
                 ? std::ssize(text)
                 : 0;
  }
}

/// By the letters of --format, each of which may have a sign.
Result<> sort_rows(std::vector<JobRow>& rows, const Strings& keys) {
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const auto* field = std::find_if(
        kQueueFields.begin(), kQueueFields.end(),
        [&](const auto& one) { return key->size() <= 2 && key->ends_with(one.names.letter); });
    if (field == kQueueFields.end())
      return cannot_honour(formatted("--sort {}", quoted_value(*key)), "use letters of --format");
    // Once for each row, as the id of a folded array spells out all its tasks.
    std::unordered_map<const protocol::JobView*, std::pair<int64_t, std::string>> values;
    for (const JobRow& row : rows) {
      const std::string text = field->text(row);
      values[row.job] = {rank_of(key->back(), row, text), text};
    }
    std::stable_sort(rows.begin(), rows.end(), [&](const JobRow& a, const JobRow& b) {
      return key->starts_with('-') ? values.at(b.job) < values.at(a.job)
                                   : values.at(a.job) < values.at(b.job);
    });
  }
  return {};
}

Result<int> squeue(const Given& line, const Strings& /*words*/) {
  Given given =
      line.has("long") || line.has("start") ? Given() : squeue_command().syntax.from_environment();
  given.add_all(line);
  if (given.has("start") && !given.has("states")) given.add("states", "PENDING");
  Strings texts = given.operands;
  if (!given.text("jobs").empty()) texts.push_back(given.text("jobs"));
  const auto names = parse_job_names(texts);
  auto link = names ? connect_to_daemon() : pass_on(names);
  if (!link) return pass_on(link);
  // As on Slurm, one id that is unknown is an error, and several are not.
  if (names->size() == 1) {
    const auto job = link->ask<protocol::JobView>(protocol::ShowRequest{names->front().id});
    if (!job) return as_invalid_id(job.error());
  }
  auto jobs = list_jobs(
      *link,
      {*names, given.has("me"),
       given.has("states") ? std::optional(os::wall_time() - kRecentlyEnded) : std::nullopt});
  const auto filtered = jobs ? filter_jobs(*jobs, given) : pass_on(jobs);
  if (!filtered) return pass_on(filtered);
  std::vector<JobRow> rows = rows_of(*jobs, !given.has("array"));
  const auto sorted = sort_rows(rows, given.list("sort"));
  const auto table =
      sorted ? tabulate(given, usual_queue_format(given), kQueueFields, rows) : pass_on(sorted);
  if (!table) return pass_on(table);
  const bool is_dated = given.has("long") && !given.has("noheader");
  return put((is_dated ? cli::local_time(os::wall_time(), "%a %b %d %T %Y\n") : "") + *table);
}

}  // namespace

Command squeue_command() {
  return {{"squeue [OPTIONS]",
           "List the jobs that wait or run, whichever command made them.",
           {{"jobs", 'j', "[=IDS]", "Only these", nullptr, "job"},
            {"me", 0, "", "Only yours"},
            {"user", 'u', "USERS", "Only theirs", nullptr, "users"},
            {"name", 'n', "NAMES", "Only those of these names"},
            {"states", 't', "STATES", "PD, R and so on, or all"},
            {"partition", 'p', "NAMES", "Only those with this label"},
            {"account", 'A', "NAMES", "Only those with this label"},
            {"qos", 'q', "NAMES", "Only those with this label"},
            {"format", 'o', "FORMAT", "Like '%.8i %j %T'", "SQUEUE_FORMAT"},
            {"Format", 'O', "FIELDS", "Like JobID:8,Name,State", "SQUEUE_FORMAT2"},
            {"sort", 'S', "LETTERS", "Like u,-i", "SQUEUE_SORT"},
            {"long", 'l', "", "With the time limits"},
            {"start", 0, "", "When the waiting jobs should start"},
            {"array", 'r', "", "A line for each task of an array"},
            {"noheader", 'h', "", "Leave the heading out"},
            {"all", 'a', "", "Accepted: no partition is hidden"},
            {"clusters", 'M', "NAMES", "Accepted: there is one"},
            {"local", 0, "", "Accepted: there is one cluster"}},
           {{"iterate", 'i', "use 'gpuq top', or watch"},
            {"steps", 's', "'gpuq status' lists the steps that have GPUs of their own"},
            {"json", 0, "use 'gpuq status --json'"}}},
          squeue};
}

}  // namespace gl::lookalike
