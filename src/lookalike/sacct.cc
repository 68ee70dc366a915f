#include <algorithm>

#include "lookalike/columns.h"
#include "lookalike/job_list.h"
#include "lookalike/job_text.h"
#include "lookalike/values.h"
#include "os/clock.h"
#include "term/times.h"

namespace gl::lookalike {
namespace {

/// A job's row, or that of its batch step.
struct Record {
  JobRow row;
  std::optional<char> unit;  ///< Of memory.
  bool is_step = false;

  [[nodiscard]] const protocol::JobView& job() const { return *row.job; }
  [[nodiscard]] std::string id(const std::string& of_job) const {
    return of_job + (is_step ? ".batch" : "");
  }
};

std::string accounted_state(const Record& record) {
  const protocol::JobView& job = record.job();
  if (job.state == JobState::kRunning) return "RUNNING";
  std::string state = state_of(job).name;
  const bool was_stopped = job.state != JobState::kFailed && is_unsuccessful(job.state);
  if (record.is_step)
    return was_stopped || (state == "FAILED" && ending_of(job).signal != 0) ? "CANCELLED" : state;
  if (job.reason.starts_with("its owner killed it")) return formatted("{} by {}", state, job.uid);
  return state;
}

std::string accounted_exit(const Record& record) {
  const bool counts = record.is_step || record.job().state == JobState::kFailed;
  Ending ending = counts && record.job().ended_at ? ending_of(record.job()) : Ending();
  if (ending.status > kExitSignalBase) ending.status -= kExitSignalBase;  // As Slurm's does.
  return exit_text(ending);
}

std::string accounted_limit(const Record& record, bool in_minutes) {
  const auto limit = time_limit_of(record.job());
  if (!limit) return "UNLIMITED";
  return in_minutes ? std::to_string(std::chrono::ceil<std::chrono::minutes>(*limit).count())
                    : long_clock(*limit);
}

std::string allocated_cpus(const Record& record) {
  return std::to_string(record.job().started_at ? cpus_of(record.job()) : 0);
}

enum class Rows { kBoth, kJobs, kSteps };

struct AccountField {
  const char* name;
  int width;  ///< Negative if its text stands to the left.
  Rows rows;
  std::string (*text)(const Record&);
};

using One = const Record&;

/// Blank, as on a Slurm that does not gather it.
std::string unmeasured(One /*it*/) { return ""; }

constexpr auto kAccountFields = std::to_array<AccountField>({
    {"JobID", -12, Rows::kBoth, [](One it) { return it.id(it.row.id_text()); }},
    {"JobIDRaw", -12, Rows::kBoth,
     [](One it) { return it.id(std::to_string(it.row.indices.empty() ? it.job().id : it.job().sweep.value_or(0))); }},
    {"JobName", 10, Rows::kBoth, [](One it) { return it.is_step ? "batch" : job_name(it.job()); }},
    {"User", 9, Rows::kJobs, [](One it) { return it.job().user; }},
    {"UID", 6, Rows::kJobs, [](One it) { return std::to_string(it.job().uid); }},
    {"Account", 10, Rows::kBoth, [](One it) { return label(it.job(), "account"); }},
    {"Partition", 10, Rows::kJobs, [](One it) { return partition_of(it.job()); }},
    {"QOS", 10, Rows::kJobs, [](One it) { return qos_of(it.job()); }},
    {"Comment", 14, Rows::kJobs, [](One it) { return label(it.job(), "comment"); }},
    {"WCKey", 10, Rows::kJobs, [](One it) { return label(it.job(), "wckey"); }},
    {"Cluster", 10, Rows::kBoth, [](One /*it*/) { return std::string(kClusterName); }},
    {"State", 10, Rows::kBoth, accounted_state},
    {"ExitCode", 8, Rows::kBoth, accounted_exit},
    {"Reason", 22, Rows::kJobs, [](One it) { return std::string(it.job().started_at ? "None" : reason_of(it.job())); }},
    {"Restarts", 8, Rows::kJobs, [](One it) { return std::to_string(it.job().attempt - 1); }},
    {"Submit", 19, Rows::kBoth, [](One it) { return format_moment(it.job().submitted_at); }},
    {"Start", 19, Rows::kBoth, [](One it) { return format_moment(it.job().started_at); }},
    {"End", 19, Rows::kBoth, [](One it) { return format_moment(it.job().ended_at); }},
    {"Elapsed", 10, Rows::kBoth, [](One it) { return long_clock(run_time(it.job())); }},
    {"ElapsedRaw", 10, Rows::kBoth, [](One it) { return std::to_string(run_time(it.job()) / std::chrono::seconds(1)); }},
    {"Timelimit", 10, Rows::kJobs, [](One it) { return accounted_limit(it, false); }},
    {"TimelimitRaw", 10, Rows::kJobs, [](One it) { return accounted_limit(it, true); }},
    {"NodeList", 15, Rows::kBoth, [](One it) { return it.job().started_at ? node_name() : "None assigned"; }},
    {"NNodes", 8, Rows::kBoth, [](One /*it*/) { return std::string("1"); }},
    {"NTasks", 8, Rows::kSteps, [](One /*it*/) { return std::string("1"); }},
    {"AllocCPUS", 10, Rows::kBoth, allocated_cpus},
    {"AllocNodes", 10, Rows::kBoth, [](One it) { return std::string(it.job().started_at ? "1" : "0"); }},
    {"NCPUS", 10, Rows::kBoth, allocated_cpus},
    {"ReqCPUS", 8, Rows::kBoth, [](One it) { return std::to_string(cpus_of(it.job())); }},
    {"ReqMem", 10, Rows::kJobs, [](One it) { return format_memory(it.job().host.ram_mib.value_or(0), it.unit); }},
    {"AllocTRES", 10, Rows::kBoth, [](One it) { return it.job().started_at ? resources_text(it.job(), it.unit) : ""; }},
    {"ReqTRES", 10, Rows::kJobs, [](One it) { return resources_text(it.job(), it.unit); }},
    {"CPUTime", 10, Rows::kBoth, [](One it) { return long_clock(run_time(it.job()) * cpus_of(it.job())); }},
    {"CPUTimeRAW", 10, Rows::kBoth, [](One it) { return std::to_string(run_time(it.job()) / std::chrono::seconds(1) * cpus_of(it.job())); }},
    {"TotalCPU", 10, Rows::kBoth, [](One it) { return long_clock(it.job().host.cpu_time.value_or(Duration())); }},
    {"MaxRSS", 10, Rows::kSteps,
     [](One it) {
       const auto peak = it.job().host.peak_ram_mib;
       return peak ? format_memory(*peak, it.unit.value_or('K')) : "";
     }},
    {"MaxVMSize", 10, Rows::kSteps, unmeasured},
    {"MaxDiskRead", 12, Rows::kSteps, unmeasured},
    {"MaxDiskWrite", 12, Rows::kSteps, unmeasured},
    {"AveRSS", 10, Rows::kSteps, unmeasured},
    {"AveVMSize", 10, Rows::kSteps, unmeasured},
    {"AveCPU", 10, Rows::kSteps, unmeasured},
    {"WorkDir", 20, Rows::kJobs, [](One it) { return it.job().directory.value_or(""); }},
});

struct AccountColumn {
  const AccountField* field = nullptr;
  int width = 0;
};

/// "JobID,State%20,JobName%-30". A name may be cut short, and the first that fits is meant.
Result<std::vector<AccountColumn>> read_account_columns(const Given& given) {
  Strings pieces = split(join(given.all("format"), ","), ", ");
  if (pieces.empty()) {
    pieces = split(given.has("brief") ? "JobID State ExitCode"
                                      : "JobID JobName Partition Account AllocCPUS State ExitCode",
                   " ");
  }
  std::vector<AccountColumn> columns;
  for (const std::string& piece : pieces) {
    const size_t mark = piece.find('%');
    const std::string name = lower(piece.substr(0, mark));
    if (name == "all") {
      for (const AccountField& field : kAccountFields) columns.push_back({&field, field.width});
      continue;
    }
    const auto* field =
        std::find_if(kAccountFields.begin(), kAccountFields.end(),
                     [&](const AccountField& one) { return lower(one.name).starts_with(name); });
    if (field == kAccountFields.end()) {
      return cannot_honour(
          formatted("{} in --format", quoted_value(piece)),
          "choose among " + join(kAccountFields, ", ", [](const auto& one) { return one.name; }));
    }
    const auto width = mark == std::string::npos ? 0 : to_integer<int16_t>(piece.substr(mark + 1));
    if (name.empty() || !width)
      return bad_value("format", piece, "a field with its width", "JobName%30");
    columns.push_back({field, *width != 0 ? *width : field->width});
  }
  return columns;
}

std::string account_table(const Given& given, const std::vector<AccountColumn>& columns,
                          const std::vector<Record>& records) {
  const auto* parsable = given.last_of({"parsable", "parsable2"});
  const std::string separator = parsable != nullptr ? given.value("delimiter").value_or("|") : " ";
  const std::string end =
      parsable != nullptr && parsable->first == "parsable2" ? "\n" : separator + "\n";
  const auto line = [&](std::string_view cut_mark, const auto& cell) {
    return join(columns, separator,
                [&](const AccountColumn& column) {
                  return parsable != nullptr ? printable(cell(column))
                                             : fit_cell(cell(column), std::abs(column.width),
                                                        column.width > 0, cut_mark);
                }) +
           end;
  };
  std::string text;
  if (!given.has("noheader")) {
    text = line("", [](const AccountColumn& column) { return std::string(column.field->name); });
    if (parsable == nullptr)
      text += line(
          "", [](const AccountColumn& column) { return std::string(std::abs(column.width), '-'); });
  }
  for (const Record& record : records) {
    text += line("+", [&](const AccountColumn& column) {
      return column.field->rows == (record.is_step ? Rows::kJobs : Rows::kSteps)
                 ? ""
                 : column.field->text(record);
    });
  }
  return text;
}

Result<std::optional<Duration>> read_past_moment(const Given& given, const char* flag) {
  const auto text = given.value(flag);
  const auto moment = text ? parse_moment(*text, os::wall_time(), false) : std::nullopt;
  if (text && !moment) return bad_value(flag, *text, "a time", "2027-01-31T09:00 or now-2days");
  return moment;
}

Result<Jobs> accounted_jobs(const Given& given) {
  const auto names = parse_job_names(given.all("jobs"));
  const auto since = names ? read_past_moment(given, "starttime") : pass_on(names);
  const auto until = since ? read_past_moment(given, "endtime") : since;
  auto link = until ? connect_to_daemon() : pass_on(until);
  if (!link) return pass_on(link);
  const bool is_anyones =
      given.has("allusers") || given.has("user") || given.has("jobs") || ::geteuid() == 0;
  auto jobs = list_jobs(
      *link, {*names, !is_anyones,
              since->value_or(given.has("jobs") ? Duration() : cli::midnight(os::wall_time(), 0))});
  const auto filtered = jobs ? filter_jobs(*jobs, given) : pass_on(jobs);
  if (!filtered) return pass_on(filtered);
  std::erase_if(*jobs, [&](const protocol::JobView& job) {
    return job.submitted_at > until->value_or(kNever);
  });
  std::sort(jobs->begin(), jobs->end(), [](const auto& a, const auto& b) { return a.id < b.id; });
  return jobs;
}

Result<std::optional<char>> read_unit(const Given& given) {
  const auto text = given.value("units");
  if (!text) return std::nullopt;
  for (const char unit : kMemoryUnits) {
    if (lower(*text).starts_with(lower({&unit, 1}))) return unit;
  }
  return bad_value("units", *text, "a unit", "M or G");
}

Result<int> sacct(const Given& line, const Strings& /*words*/) {
  if (line.has("helpformat"))
    return put(join(kAccountFields, "\n", [](const auto& one) { return one.name; }) + "\n");
  Given given =
      line.has("format") || line.has("brief") ? Given() : sacct_command().syntax.from_environment();
  given.add_all(line);
  if (!given.operands.empty())
    return fail(Code::kUsage, "{} is not a flag; name jobs with -j",
                quoted_value(given.operands.front()));
  const auto unit = read_unit(given);
  const auto columns = unit ? read_account_columns(given) : pass_on(unit);
  const auto jobs = columns ? accounted_jobs(given) : pass_on(columns);
  if (!jobs) return pass_on(jobs);
  std::vector<Record> records;
  for (const JobRow& row : rows_of(*jobs, !given.has("array"))) {
    records.push_back({row, *unit});
    if (!given.has("allocations") && row.job->started_at && row.job->kind == JobKind::kBackground)
      records.push_back({row, *unit, true});
  }
  return put(account_table(given, *columns, records));
}

}  // namespace

Command sacct_command() {
  return {{"sacct [OPTIONS]",
           "List your jobs of today, those that have ended too.",
           {{"jobs", 'j', "IDS", "These, of any day and any user", nullptr, "job"},
            {"starttime", 'S', "TIME", "Since then: 2027-01-31, now-2days"},
            {"endtime", 'E', "TIME", "Submitted by then"},
            {"allusers", 'a', "", "Everyone's"},
            {"user", 'u', "USERS", "Theirs", nullptr, "uid"},
            {"name", 0, "NAMES", "Only those of these names"},
            {"states", 's', "STATES", "Only those that are in these now", nullptr, "state"},
            {"partition", 'r', "NAMES", "Only those with this label"},
            {"account", 'A', "NAMES", "Only those with this label", nullptr, "accounts"},
            {"qos", 'q', "NAMES", "Only those with this label"},
            {"format", 'o', "FIELDS", "Like JobID,JobName%30,State", "SACCT_FORMAT", "fields"},
            {"helpformat", 'e', "", "List the fields"},
            {"units", 0, "K|M|G|T", "For memory"},
            {"brief", 'b', "", "JobID, State and ExitCode"},
            {"allocations", 'X', "", "Leave the batch steps out"},
            {"array", 0, "", "A line for each task of an array"},
            {"parsable2", 'P', "", "With | between the fields"},
            {"parsable", 'p', "", "With | after each field"},
            {"delimiter", 0, "TEXT", "In place of |"},
            {"noheader", 'n', "", "Leave the heading out"},
            {"clusters", 'M', "NAMES", "Accepted: there is one"},
            {"allclusters", 'L', "", "Accepted: there is one"},
            {"local", 0, "", "Accepted: there is one cluster"}},
           {{"duplicates", 'D', "'gpuq show' lists a job's earlier attempts"},
            {"long", 'l', "name the fields that you want with --format"},
            {"json", 0, "use 'gpuq history --json'"}}},
          sacct};
}

}  // namespace gl::lookalike
