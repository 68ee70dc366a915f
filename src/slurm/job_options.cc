#include "slurm/job_options.h"

#include <algorithm>

#include "model/notice.h"
#include "os/process.h"
#include "os/spawn.h"
#include "protocol/codec.h"
#include "slurm/gpus.h"
#include "slurm/tools.h"

namespace gl::slurm {
namespace {

/// The fields of a request that this back end passes on. Any other is refused, so that a new option
/// cannot be ignored by mistake.
constexpr auto kSupportedFields = std::to_array<std::string_view>(
    {"count",        "nodes",     "model",        "name",      "command",
     "variables",    "arguments", "shell",        "directory", "output",
     "after",        "after_any", "begin_at",     "array",     "params",
     "max_parallel", "email",     "time_limit_s", "held",      "reservation",
     "cpus",         "ram_bytes", "separator",    "commands",  "file"});

std::string_view instead_of(std::string_view field) {
  if (field == "ids") return "use --count";
  if (field == "memory_bytes") return "choose the GPUs with --model";
  if (field == "mig") return "name the slice's type with --model";
  if (field == "leftovers") return "drop it: Slurm stops them";
  if (field == "grace_s") return "drop it: the cluster's KillWait decides";
  if (field == "interactive") return "for a shell, use 'gpu-lease run --wait -- bash'";
  if (field == "preemptible")
    return "use the cluster's preemptible partition or QOS, if it has one";
  if (field == "snapshot") return "submit from a clone of the repository";
  if (field == "requeue") return "chain the parts with --after-any";
  return "drop it";
}

Result<> refuse_unsupported(const JobRequest& request) {
  const Spec& job = request.spec;
  // An agent that only the environment names was not asked for.
  const bool inherited_agent = job.agent == os::own_agent();
  Result<> outcome;
  each_given_field(request, [&](std::string_view field, const auto& /*value*/) {
    if (!outcome || (field == "agent" && inherited_agent) ||
        std::count(kSupportedFields.begin(), kSupportedFields.end(), field) > 0)
      return;
    outcome =
        fail(Code::kUsage, "{} has no meaning on Slurm; {}", flag_for(field), instead_of(field));
  });
  if (!outcome) return outcome;
  if (!job.email.empty() && !is_email_address(job.email)) return Failure(bad_address(job.email));
  return {};
}

/// --cpus and --ram are for the whole job, and Slurm's options for each node.
Strings host_options(const Spec& job) {
  const int nodes = job.gpus.nodes;
  Strings options;
  if (job.host.cpus > 0) options.push_back(formatted("--cpus-per-task={}", cpus_per_node(job)));
  if (job.host.ram > 0)
    options.push_back(formatted("--mem={}M", (job.host.ram / nodes + kMiB - 1) / kMiB));
  return options;
}

}  // namespace

int cpus_per_node(const Spec& job) { return (job.host.cpus + job.gpus.nodes - 1) / job.gpus.nodes; }

Result<Strings> options_for(const JobRequest& request, Tag tag) {
  const auto& [job, terms] = request;
  const auto meant = refuse_unsupported(request);
  const auto settings = meant ? load_settings() : pass_on(meant);
  const auto type = settings ? type_of(job.gpus.model) : pass_on(settings);
  if (!type) return pass_on(type);
  const Strings& words = job.script.arguments;
  tag.name = job.name;
  tag.command = job.script.shell ? words.front() : shell_words(words);
  if (!job.plan.commands.empty()) tag.command = "the lines of " + job.plan.file;
  tag.output = job.script.output;
  tag.time_limit = terms.time_limit;
  Strings options{
      formatted("--nodes={}", job.gpus.nodes),
      formatted("--ntasks={}", job.gpus.nodes),
      "--ntasks-per-node=1",
      "--export=ALL",
      "--comment=" + tag.encode(),
      "--job-name=" + (job.name.empty() ? "gpu-lease" : escape(job.name).substr(0, 200))};
  if (job.gpus.count > 0) options.push_back(formatted("--gres=gpu:{}{}", *type, job.gpus.count));
  for (std::string& size : host_options(job)) options.push_back(std::move(size));
  if (terms.time_limit)
    options.push_back(
        formatted("--time={}", std::chrono::ceil<std::chrono::minutes>(*terms.time_limit).count()));
  if (!job.reservation.empty()) options.push_back("--reservation=" + job.reservation);
  if (!settings->partition.empty()) options.push_back("--partition=" + settings->partition);
  if (!settings->account.empty()) options.push_back("--account=" + settings->account);
  return options;
}

Result<Strings> task_command(JobRequest job) {
  constexpr size_t kLongestPlan = 100'000;
  job.spec.command.clear();
  const auto self = os::find_companion("gpu-lease-slurm");
  if (!self) return pass_on(self);
  const std::string plan = escape(protocol::encode_record(protocol::ForeignRun{job}));
  if (plan.size() > kLongestPlan)
    return fail(Code::kUsage, "the command is too long for Slurm; put it in a script");
  return Strings{*self, "--task", plan};
}

Result<> check_possible(Strings options) {
  options.insert(options.begin(), {"sbatch", "--test-only"});
  const auto answer = ask(options, "#!/bin/sh\n");
  return answer ? Result<>() : pass_on(answer);
}

}  // namespace gl::slurm
