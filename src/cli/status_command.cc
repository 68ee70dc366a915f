#include <map>

#include "cli/commands.h"
#include "cli/daemon_link.h"
#include "cli/output.h"
#include "cli/status_text.h"
#include "os/clock.h"
#include "os/terminal.h"

namespace gl::cli {
namespace {

int print_leases(const EndpointOptions& endpoint, bool json) {
  const auto table = ask_daemon<protocol::LeaseTable>(endpoint, protocol::LeaseTableRequest{});
  if (!table) return report(table.error(), json);
  if (json) return print(protocol::to_json(*table));
  std::map<int, std::string> by_index;
  for (const auto& [gpu, lease] : table->leases) by_index[to_integer<int>(gpu).value_or(0)] = lease;
  std::string text;
  for (const auto& [index, lease] : by_index) text += formatted("{} {}\n", index, lease);
  return print(text);
}

}  // namespace

int status_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool detailed = false;
  bool leases = false;
  bool json = false;
  const Usage usage{
      .command = "status",
      .synopsis = "[OPTIONS]",
      .about = "Show the GPUs, and the jobs that hold or wait for them.",
      .examples = "status\nstatus --detailed\nstatus --json",
      .options = endpoint.after({
          {"--detailed", "", "Add every name of each GPU, its processes, and why jobs wait",
           &detailed},
          {"--leases", "", "Two columns: each leased GPU's index, and its lease", &leases},
          json_option(json),
      })};
  if (const auto status = parse_arguments(usage, arguments)) return *status;
  if (leases) return print_leases(endpoint, json);

  const auto overview = ask_daemon<protocol::Overview>(endpoint, protocol::OverviewRequest{});
  if (!overview) return report(overview.error(), json);
  if (json) return print(protocol::to_json(*overview));
  return print(
      status_text(*overview, {os::terminal_width(STDOUT_FILENO), detailed, os::wall_time()}));
}

}  // namespace gl::cli
