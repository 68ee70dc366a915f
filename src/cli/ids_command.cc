#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/table.h"
#include "launch/placement.h"
#include "protocol/codec.h"

namespace gl::cli {
namespace {

std::string ids_json(const launch::Placement& placement) {
  protocol::OwnGpus own{"gpu-lease", placement.job, placement.simulated};
  for (const GpuNames& gpu : placement.gpus) {
    own.gpus.push_back({static_cast<int>(own.gpus.size()), gpu});
  }
  return protocol::to_json(own);
}

std::string ids_table(const launch::Placement& placement) {
  Table table;
  table.add_row({"LOCAL", "INDEX", "MINOR", "UUID", "PCI", "PATH"});
  int local = 0;
  for (const GpuNames& gpu : placement.gpus) {
    table.add_row({std::to_string(local++), std::to_string(gpu.index), std::to_string(gpu.minor),
                   gpu.uuid, gpu.pci, gpu.path});
  }
  return formatted("Job {} holds {}:\n{}", placement.job,
                   counted(placement.gpus.size(), placement.simulated ? "simulated GPU" : "GPU"),
                   table.render());
}

Result<std::string> describe_own_gpus(const OptionalText& kind, bool json) {
  if (kind && !launch::gpu_names_as(*kind, {})) {
    return fail(Code::kUsage, "--as {} is not a kind of name; use one of {}", quoted_value(*kind),
                join(launch::gpu_name_kinds(), ", "));
  }
  const auto found = launch::own_placement();
  if (!found) return pass_on(found);
  const auto& placement = *found;
  if (!placement) {
    return fail(Code::kNotFound, "this is not inside a job; try '{0} run -- {0} ids'",
                program_name());
  }
  if (json) return ids_json(*placement);
  if (!kind) return ids_table(*placement);
  return join(launch::gpu_names_as(*kind, placement->gpus).value_or(Strings{}), ",") + "\n";
}

}  // namespace

int ids_command(const Strings& arguments) {
  OptionalText kind;
  OptionalText unused_socket;
  bool json = false;
  const Syntax syntax{
      .command = "ids",
      .synopsis = "[OPTIONS]",
      .about = "Inside a job, print its GPUs under every name, in lease order.",
      .examples = "ids\nids --as uuid\nids --json",
      .options = {
          {"--as", "KIND", "One list: local, index, uuid, minor, pci or path", &kind},
          json_option(json),
          {"--socket", "PATH", "Accepted and unused: ids needs no daemon", &unused_socket}}};
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  const auto text = describe_own_gpus(kind, json);
  return text ? print(*text) : report(text.error(), json);
}

}  // namespace gl::cli
