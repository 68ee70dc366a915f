#include "lookalike/allocation.h"

#include <pwd.h>

#include <algorithm>
#include <climits>

#include "lookalike/job_variables.h"
#include "lookalike/values.h"
#include "os/process.h"
#include "os/signal_names.h"

namespace gl::lookalike {
namespace {

constexpr const char* kOnlyLabels = "A label, and no more";
constexpr const char* kAccepted = "Accepted: it changes nothing on one machine";

constexpr auto kAllocationFlags = std::to_array<Flag>({
    {"job-name", 'J', "NAME", "The job's name", "SBATCH_JOB_NAME"},
    {"time", 't', "TIME", "Time limit: 90 (minutes), 12:00:00, 1-12", "SBATCH_TIMELIMIT"},
    {"gpus", 'G', "[TYPE:]N", "GPUs; there are none unless you ask", "SBATCH_GPUS"},
    {"gres", 0, "gpu[:TYPE]:N", "The same", "SBATCH_GRES"},
    {"gpus-per-node", 0, "[TYPE:]N", "The same", "SBATCH_GPUS_PER_NODE"},
    {"gpus-per-task", 0, "[TYPE:]N", "GPUs that each task alone sees", "SBATCH_GPUS_PER_TASK"},
    {"ntasks", 'n', "N", "Tasks, which srun starts"},
    {"ntasks-per-node", 0, "N", "The same", nullptr, "tasks-per-node"},
    {"ntasks-per-gpu", 0, "N", "Tasks that share each GPU"},
    {"cpus-per-task", 'c', "N", "Processors for each task"},
    {"cpus-per-gpu", 0, "N", "Processors for each GPU", "SBATCH_CPUS_PER_GPU"},
    {"overcommit", 'O', "", "Let the tasks share the processors of one"},
    {"mem", 0, "SIZE", "Host memory: 4000 (MiB), 16G", "SBATCH_MEM_PER_NODE"},
    {"mem-per-cpu", 0, "SIZE", "Host memory for each processor", "SBATCH_MEM_PER_CPU"},
    {"mem-per-gpu", 0, "SIZE", "Host memory for each GPU", "SBATCH_MEM_PER_GPU"},
    {"output", 'o', "PATTERN", "A file for output, with %j, %A, %a, %x, %t", "SBATCH_OUTPUT"},
    {"error", 'e', "PATTERN", "A file for errors", "SBATCH_ERROR"},
    {"open-mode", 0, "MODE", "append or truncate", "SBATCH_OPEN_MODE"},
    {"chdir", 'D', "FOLDER", "Run there"},
    {"export", 0, "LIST", "ALL, NONE, NAME or NAME=VALUE", "SBATCH_EXPORT"},
    {"signal", 0, "[B:]SIG[@SECS]", "Signal the tasks or script before the limit", "SBATCH_SIGNAL"},
    {"reservation", 0, "ID", "Use a reservation from 'gpuq reserve'", "SBATCH_RESERVATION"},
    {"nice", 0, "[=N]", "Go behind your own jobs that are less nice"},
    {"nodes", 'N', "N", "It must allow 1"},
    {"nodelist", 'w', "HOSTS", "It must be this machine"},
    {"exclude", 'x', "HOSTS", "It must leave this machine out"},
    {"gpu-bind", 0, "none", "Let every task see all the GPUs"},
    {"account", 'A', "NAME", kOnlyLabels, "SBATCH_ACCOUNT"},
    {"partition", 'p', "NAME", kOnlyLabels, "SBATCH_PARTITION"},
    {"qos", 'q', "NAME", kOnlyLabels, "SBATCH_QOS"},
    {"comment", 0, "TEXT", kOnlyLabels},
    {"wckey", 0, "TEXT", kOnlyLabels, "SBATCH_WCKEY"},
    {"clusters", 'M', "NAMES", kAccepted},
    {"distribution", 'm', "HOW", kAccepted},
    {"switches", 0, "N", kAccepted},
    {"contiguous", 0, "", kAccepted},
    {"no-kill", 'k', "[=off]", kAccepted},
    {"oversubscribe", 's', "", "Accepted: it only permits"},
    {"time-min", 0, "TIME", "Accepted: the job gets all of its --time"},
    {"hint", 0, "HINT", "Accepted, and not followed"},
    {"quiet", 'Q', "", "Say only what goes wrong"},
});

constexpr const char* kAskForCpus = "ask for processors with --cpus-per-task";

constexpr auto kAllocationRefusals = std::to_array<Refusal>({
    {"constraint", 'C', "choose a model of GPU with --gres=gpu:TYPE:N, or drop it"},
    {"licenses", 'L', "no licences are counted, so drop it"},
    {"tmp", 0, "no disk space is booked, so drop it"},
    {"deadline", 0, "drop it, and use scancel when the time has passed"},
    {"threads-per-core", 0, kAskForCpus},
    {"cores-per-socket", 0, kAskForCpus},
    {"sockets-per-node", 0, kAskForCpus},
    {"ntasks-per-core", 0, kAskForCpus},
    {"ntasks-per-socket", 0, kAskForCpus},
    {"gres-flags", 0, "booked processors are near the GPUs where that can be, so drop it"},
    {"test-only", 0, "submit with --hold, and then look at 'gpuq why'"},
});

std::string user_name() {
  const passwd* entry = ::getpwuid(::geteuid());
  return entry != nullptr ? entry->pw_name : std::to_string(::geteuid());
}

Result<bool> names_this_node(const Given& given, const char* flag) {
  const auto hosts = expand_hosts(given.text(flag));
  if (!hosts) return bad_value(flag, given.text(flag), "a list of hosts", "node[1-3],other");
  const auto own = std::count(hosts->begin(), hosts->end(), node_name());
  return std::string_view(flag) == "exclude" ? own > 0 : own == std::ssize(*hosts);
}

/// "[B:]USR1[@90]". R: concerns reservations that end early, which ours never do.
Result<Warning> read_warning(const Given& given) {
  const auto text = given.value("signal");
  if (!text) return Warning();
  const size_t colon = text->find(':');
  const size_t at = text->find('@');
  const std::string scope = colon == std::string::npos ? "" : lower(text->substr(0, colon));
  const auto signal =
      os::signal_named(trim(text->substr(0, at).substr(at < colon ? 0 : colon + 1)));
  const auto ahead =
      at == std::string::npos ? 60 : to_integer<uint16_t>(trim(text->substr(at + 1)));
  if (!signal || !ahead || scope.find_first_not_of("br") != std::string::npos)
    return bad_value("signal", *text, "a signal and seconds", "USR1@90 or B:TERM@120");
  return Warning{
      *signal, std::chrono::seconds(*ahead),
      scope.find('b') != std::string::npos ? SignalTarget::kCommand : SignalTarget::kTasks};
}

Result<std::optional<Duration>> read_time_limit(const Given& given) {
  const auto text = given.value("time");
  const auto limit = text ? parse_time_limit(*text) : std::nullopt;
  if (text && !limit)
    return bad_value("time", *text, "a time limit", "90 (minutes), 12:00:00 or 1-12");
  return limit;
}

Result<int> read_priority(const Given& given) {
  constexpr int kUsualNice = 100;
  const auto text = given.value("nice");
  if (!text) return 0;
  const auto nice = text->empty() ? kUsualNice : to_integer<int>(trim(*text));
  if (!nice || *nice == INT_MIN) return bad_value("nice", *text, "a whole number", "100");
  return -*nice;
}

Strings labels_for(const Given& given, const Shape& shape, const std::string& name) {
  Strings labels{"name=" + name,
                 "user=" + user_name(),
                 "node=" + node_name(),
                 formatted("tasks={}", shape.tasks),
                 formatted("cpus={}", shape.cpus),
                 formatted("cpus_per_task={}", std::max(shape.cpus_per_task, 1))};
  // Of several partitions, the job runs in the first.
  const Strings partitions = split(given.text("partition"), ",");
  labels.push_back("partition=" + (partitions.empty() ? kDefaultPartition : partitions.front()));
  for (const char* flag : {"account", "qos", "comment", "wckey"}) {
    if (const auto value = given.value(flag)) labels.push_back(formatted("{}={}", flag, *value));
  }
  return labels;
}

}  // namespace

Syntax with_allocation_flags(Syntax own) {
  own.flags.insert(own.flags.begin(), kAllocationFlags.begin(), kAllocationFlags.end());
  own.refusals.insert(own.refusals.end(), kAllocationRefusals.begin(), kAllocationRefusals.end());
  own.takes_command = true;
  return own;
}

Result<> check_placement(const Given& given) {
  const auto named = [&](const char* flag) {
    return formatted("--{} {}", flag, quoted_value(given.text(flag)));
  };
  if (const auto nodes = given.value("nodes");
      nodes && to_integer<int>(trim(nodes->substr(0, nodes->find('-')))) != 1)
    return cannot_honour(named("nodes"), "this is one machine, so ask for --nodes=1");
  const auto listed = names_this_node(given, "nodelist");
  const auto excluded = listed ? names_this_node(given, "exclude") : listed;
  if (!excluded) return pass_on(excluded);
  if (!*listed || *excluded) {
    return cannot_honour(named(*excluded ? "exclude" : "nodelist"),
                         formatted("the only node is {}, so drop it", node_name()));
  }
  if (given.value("gpu-bind").value_or("none") != "none")
    return cannot_honour(named("gpu-bind"), "give each task its GPUs with --gpus-per-task");
  return {};
}

Result<bool> read_appending(const Given& given) {
  const std::string mode = lower(given.value("open-mode").value_or("truncate"));
  if (mode.starts_with('a') || mode.starts_with('t')) return mode.starts_with('a');
  return bad_value("open-mode", mode, "a mode", "append or truncate");
}

Result<JobRequest> read_allocation(const Given& given, const Shape& shape,
                                   const std::string& default_name) {
  const auto placed = check_placement(given);
  const auto limit = placed ? read_time_limit(given) : pass_on(placed);
  const auto warning = limit ? read_warning(given) : pass_on(limit);
  const auto priority = warning ? read_priority(given) : pass_on(warning);
  if (!priority) return pass_on(priority);
  JobRequest job{.terms = {*limit, *priority}};
  Spec& spec = job.spec;
  shape.book(spec);
  spec.name = given.value("job-name").value_or(default_name);
  spec.agent = os::own_agent();
  spec.leftovers = Leftovers::kStop;
  spec.warning = *warning;
  spec.reservation = given.text("reservation");
  spec.slurm_labels = labels_for(given, shape, spec.name);
  spec.script.variables = variables_for(given, shape, spec.slurm_labels);
  return job;
}

}  // namespace gl::lookalike
