#include "cluster/grid_engine.h"

#include <fcntl.h>

#include "cluster/claims.h"
#include "os/capture.h"
#include "os/files.h"
#include "os/process.h"
#include "os/spawn.h"

namespace gl::cluster {
namespace {

int find_shepherd() {
  for (auto process = os::inspect_process(::getppid()); process;
       process = os::inspect_process(process->parent)) {
    if (process->name == "sge_shepherd") return process->id.pid;
  }
  return 0;
}

/// The client is static, so it cannot ask the name service itself.
std::optional<UserId> uid_of(const std::string& name) {
  const auto answer = os::capture({"/usr/bin/id", "-u", "--", name}, {});
  return answer ? to_integer<UserId>(trim(answer->output)) : std::nullopt;
}

/// What `qstat -j` says that the job needs of a complex, by scope: "", "master_" or "slave_".
std::map<std::string, std::string> hard_requests(const std::string& job, const Strings& names) {
  std::map<std::string, std::string> lists;
  for (const std::string& line : split(job, "\n")) {
    if (line.starts_with("job_name:")) break;  // Later lines hold the owner's own text.
    for (const std::string scope : {"", "master_", "slave_"}) {
      if (line.starts_with(scope + "hard resource_list:") ||
          line.starts_with(scope + "hard_resource_list:"))
        lists.try_emplace(scope, line.substr(line.find(':') + 1));
    }
  }
  std::map<std::string, std::string> amounts;
  for (const auto& [scope, list] : lists) {
    auto asked = parse_variables(split(list, ", \t"));
    for (const std::string& name : names) {
      if (asked.contains(name)) amounts[scope] = asked[name];
    }
  }
  return amounts;
}

Result<int> whole_gpus(const std::string& resource, const std::string& amount) {
  const auto count =
      amount == "NONE" ? 0 : to_integer<int>(amount.substr(0, amount.find_first_of(".(")));
  const Strings halves = split(amount.substr(0, amount.find('(')), ".");
  const bool fraction = halves.size() > 1 && halves[1].find_first_not_of('0') != std::string::npos;
  if (!count || fraction || *count < 0 || *count > int{kMostGpus})
    return fail(Code::kUsage, "{}={} is not a whole number of GPUs", resource,
                quoted_value(amount));
  return *count;
}

}  // namespace

Result<int> amount_requested(const std::string& resource, const std::string& job,
                             const std::string& complexes, int slots, const TaskLayout& layout) {
  // The columns: name, shortcut, type, relation, requestable, consumable, default, urgency.
  Strings complex;
  for (const std::string& line : split(complexes, "\n")) {
    const Strings words = split(line, " \t");
    if (words.size() >= 7 && (words[0] == resource || words[1] == resource)) complex = words;
  }
  if (complex.empty())
    return fail(Code::kUsage,
                "Grid Engine has no complex {}; name the one for GPUs with --resource",
                quoted_value(resource));
  auto asked = hard_requests(job, {complex[0], complex[1]});
  const bool per_slot = complex[5] == "YES";
  const bool scoped = asked.contains("master_") || asked.contains("slave_");
  asked.try_emplace("", complex[6]);
  const auto amount = [&](const char* scope) {
    return whole_gpus(resource, asked[asked.contains(scope) ? scope : ""]);
  };
  const auto master = amount("master_");
  const auto slave = master ? amount("slave_") : master;
  if (!slave) return pass_on(slave);
  if (!scoped || !layout.master_here) return *slave * (per_slot ? slots : 1);
  const int slaves = layout.slaves_free_by_master ? 0 : slots - (layout.master_takes_slot ? 1 : 0);
  if (per_slot) return *master + *slave * std::max(slaves, 0);
  return asked.contains("master_") || slaves <= 0 ? *master : *slave;
}

Result<GridEngineJob> GridEngineJob::find() {
  GridEngineJob job;
  const int shepherd = find_shepherd();
  const bool trusting = shepherd == 0 || ::geteuid() != 0;
  job.spool_ = trusting ? os::environment_value("SGE_JOB_SPOOL_DIR").value_or("")
                        : os::real_path(formatted("/proc/{}/cwd", shepherd));
  job.environment_ =
      trusting ? os::own_environment() : split(os::process_file(shepherd, "environ"), {"\0", 1});
  job.config_ = parse_variables(split(os::read_file(job.spool_ + "/config").value_or(""), "\n"));
  const auto value = [&](const char* key, const char* variable) {
    return job.config_.contains(key) ? job.config_[key]
                                     : os::environment_value(variable).value_or("");
  };
  job.id_ = value("job_id", "JOB_ID");
  // The spool's addgrpid file is not written until after the prolog.
  const auto group = to_integer<uint32_t>(job.config_["add_grp_id"]);
  const auto uid = ::geteuid() == 0 ? uid_of(value("job_owner", "USER")) : ::geteuid();
  if (!to_integer<JobId>(job.id_) || !group || *group == 0 || !uid) {
    return fail(Code::kUsage,
                "no job with an owner and an extra group is in {}; run this from Grid Engine, with "
                "gid_range set",
                quoted_value(job.spool_ + "/config"));
  }
  const auto task = to_integer<int>(value("ja_task_id", "SGE_TASK_ID"));
  job.request_ = {
      .name = formatted("sge {}{}", job.id_, task > 0 ? formatted(".{}", task.value_or(0)) : ""),
      .uid = *uid,
      .group = *group,
      .keeper = shepherd,
      .folder = job.spool_};
  return job;
}

Result<std::string> GridEngineJob::ask(const char* program, const Strings& arguments) const {
  auto variables = parse_variables(environment_);
  std::string path = variables["SGE_BINARY_PATH"];
  const std::string binaries = variables["SGE_ROOT"] + "/bin";
  for (const std::string& architecture :
       variables["SGE_ROOT"].empty() ? Strings() : os::list_folder(binaries))
    path += formatted(":{}/{}", binaries, architecture);
  const auto found =
      os::find_program(program, formatted("{}:{}:/usr/bin", path, variables["PATH"]));
  if (!found)
    return fail(Code::kNoDaemon, "cannot find {}; install Grid Engine's client on this node",
                program);
  Strings command{*found};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const auto answer = os::capture(command, environment_);
  if (!answer) return pass_on(answer);
  if (answer->status != 0)
    return fail(Code::kNoDaemon, "{} failed: {}; make this node a submit host", program,
                trim(answer->errors));
  return answer->output;
}

std::string GridEngineJob::host() const {
  const auto host = config_.find("host");
  return host != config_.end() ? host->second : os::environment_value("HOSTNAME").value_or("");
}

Strings GridEngineJob::granted_hosts() const {
  return split(os::read_file(spool_ + "/pe_hostfile")
                   .value_or(os::read_file(spool_ + "/../pe_hostfile").value_or("")),
               "\n");
}

int GridEngineJob::slots_here() const {
  if (const auto slots = config_.find("pe_host_slots"); slots != config_.end())
    return to_integer<int>(slots->second).value_or(1);
  int slots = 0;
  for (const std::string& line : granted_hosts()) {
    const Strings words = split(line, " ");
    if (words.size() >= 2 && words[0] == host()) slots += to_integer<int>(words[1]).value_or(0);
  }
  // A node that has only slave tasks may have no host file.
  if (const auto own = config_.find("host_slots"); slots == 0 && own != config_.end())
    slots = to_integer<int>(own->second).value_or(1);
  return std::max(slots, 1);
}

Result<TaskLayout> GridEngineJob::layout() const {
  const auto environment = config_.find("pe");
  if (environment == config_.end() || environment->second == "none") return TaskLayout();
  const Strings hosts = granted_hosts();
  TaskLayout layout{.master_here = !hosts.empty() && hosts.front().starts_with(host() + " ")};
  const auto settings = ask("qconf", {"-sp", environment->second});
  if (!settings) return pass_on(settings);
  for (const std::string& line : split(*settings, "\n")) {
    const Strings words = split(lower(line), " \t");
    if (words == Strings{"job_is_first_task", "false"}) layout.master_takes_slot = false;
    if (words == Strings{"ign_sreq_on_mhost", "true"}) layout.slaves_free_by_master = true;
  }
  return layout;
}

bool GridEngineJob::is_shell_line() const {
  const auto is_set = [this](const char* key) {
    return config_.contains(key) && config_.at(key) == "1";
  };
  return is_set("handle_as_binary") && !is_set("no_shell");
}

Result<int> GridEngineJob::count_of(const std::string& resource) const {
  const auto job = ask("qstat", {"-j", id_});
  const auto complexes = job ? ask("qconf", {"-sc"}) : job;
  if (!complexes) return pass_on(complexes);
  const bool scoped = job->find("_hard_resource_list:") != std::string::npos;
  const auto tasks = scoped ? layout() : TaskLayout();
  if (!tasks) return pass_on(tasks);
  return amount_requested(resource, *job, *complexes, slots_here(), *tasks);
}

Result<> GridEngineJob::add_variables(const Strings& variables) const {
  const std::string path = spool_ + "/environment";
  const os::Fd file = os::open_file(path, O_WRONLY | O_APPEND | O_NOFOLLOW);
  std::string text;
  for (const std::string& variable : variables)
    text += variable.find('=') == std::string::npos ? "" : variable + "\n";
  if (!file || !os::write_all(file.get(), text))
    return fail(Code::kUsage, "{}; run the prolog as root, with root@ before its path",
                os::cannot("write", path).value().message);
  return {};
}

}  // namespace gl::cluster
