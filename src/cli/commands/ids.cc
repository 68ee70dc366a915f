// ids and exec, which tell a job its GPUs with no daemon.

#include <cstdlib>

#include "cli/commands/commands.h"
#include "client/endpoint.h"
#include "cluster/foreign_command.h"
#include "protocol/codec.h"
#include "protocol/probe.h"
#include "term/options.h"
#include "term/output.h"
#include "term/table.h"

namespace gl::cli {
namespace {

std::string ids_table(const protocol::OwnGpus& own, const launch::Placement& placement) {
  const std::string holder = own.source == "gpu-lease" ? formatted("Job {}", placement.job)
                             : own.job ? formatted("Job {} of {}", *own.job, own.source)
                             : own.source == "devices" || own.source == "environment"
                                 ? "This process"
                                 : "This job of " + own.source;
  std::string text =
      formatted("{} holds {}{}{}\n", holder,
                counted(own.gpus.size(), own.simulated ? "simulated GPU" : "GPU"),
                own.source == "gpu-lease" ? "" : ", by " + own.how, own.gpus.empty() ? "." : ":");
  Table table;
  if (!own.gpus.empty()) table.add_row({"LOCAL", "INDEX", "MINOR", "UUID", "PCI", "PATH"});
  for (size_t i = 0; i < own.gpus.size(); ++i) {
    const auto name = [&](const char* kind) {
      return launch::gpu_names_as(kind, placement.gpus).value_or(Strings()).at(i);
    };
    table.add_row(
        {name("local"), name("index"), name("minor"), name("uuid"), name("pci"), name("path")});
  }
  text += table.render();
  for (const std::string& note : own.notes) text += formatted("Note: {}\n", printable(note));
  return text;
}

Result<std::string> describe_own_gpus(const OptionalText& kind, bool json) {
  if (kind && !launch::gpu_names_as(*kind, {})) {
    return fail(Code::kUsage, "--as {} is not a kind of name; use one of {}", quoted_value(*kind),
                join(launch::gpu_name_kinds(), ", "));
  }
  const auto given = cluster::find_own_gpus();
  if (!given) return pass_on(given);
  if (json) return protocol::to_json(given->own);
  const launch::Placement placement = cluster::placement_of(*given);
  if (!kind) return ids_table(given->own, placement);
  const Strings names = launch::gpu_names_as(*kind, placement.gpus).value_or(Strings());
  if (std::count(names.begin(), names.end(), launch::kUnknownName) > 0)
    return fail(
        Code::kNotFound, "--as {}: {}; choose another kind", *kind,
        given->own.notes.empty() ? "that cannot be known from here" : given->own.notes.front());
  return join(names, ",") + "\n";
}

struct Daemonless {
  OptionalText unused_socket;
  OptionalText simulate;

  std::optional<int> parse(Syntax syntax, const Strings& arguments) {
    syntax.options.push_back(
        {"--simulate", "N|FILE", "Read this simulated machine in place of the driver", &simulate});
    syntax.options.push_back(
        {"--socket", "PATH", "Accepted and unused: this needs no daemon", &unused_socket});
    const auto status = parse_arguments(syntax, arguments);
    if (simulate)
      ::setenv(protocol::kSimulateVariable, simulated_machine(simulate).value_or("").c_str(), 1);
    return status;
  }
};

}  // namespace

int ids_command(const Strings& arguments) {
  OptionalText kind;
  bool json = false;
  const Syntax syntax{
      .command = "ids",
      .synopsis = "[OPTIONS]",
      .about =
          "Print this job's GPUs under every name, and how they are known. The job may be ours, "
          "or\none of Slurm, HTCondor, Grid Engine, Mesos or Kubernetes.",
      .examples = "ids\nids --as uuid\nids --json",
      .options = {{"--as", "KIND", "One list: local, index, uuid, minor, pci or path", &kind},
                  json_option(json)}};
  if (const auto status = Daemonless().parse(syntax, arguments)) return *status;
  const auto text = describe_own_gpus(kind, json);
  return text ? print(*text) : report(text.error(), json);
}

int exec_command(const Strings& arguments) {
  launch::CommandTemplate command;
  const Syntax syntax{
      .command = "exec",
      .synopsis = "[OPTIONS] -- COMMAND [ARGUMENT...]",
      .about =
          "Fill in the placeholders of run from the GPUs that this job was given, by us or "
          "by\nanother scheduler, and become the command.",
      .examples = "exec --env 'FLAGS_gpu=%{gpu.local}' -- caffe train -gpu '%{gpu.local}'",
      .options = {{"--env", "NAME=VALUE", "A variable for the command; placeholders are filled",
                   &command.variables}},
      .operands = &command.arguments,
      .takes_command = true};
  if (const auto status = Daemonless().parse(syntax, arguments)) return *status;
  if (command.arguments.empty())
    return report({Code::kUsage,
                   formatted("no command to execute; put it after --, as in '{} exec -- ./train'",
                             program_name())});
  const auto checked = launch::check_template(command, kMostGpus);
  const auto given = checked ? cluster::find_own_gpus() : pass_on(checked);
  const auto prepared =
      given ? cluster::prepare_foreign_command(command, *given, cluster::placement_of(*given))
            : pass_on(given);
  // A status of 1 would pass for the command's own.
  if (!prepared)
    return report(prepared.error()) == 1 ? kExitOwnFailure : exit_status_for(prepared.error().code);
  const auto [status, message] = launch::become_command(*prepared);
  say(message);
  return status;
}

}  // namespace gl::cli
