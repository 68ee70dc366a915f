#include <map>

#include "cli/commands/commands.h"
#include "client/daemon_link.h"
#include "term/output.h"
#include "term/status_text.h"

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

int print_json(const EndpointOptions& endpoint) {
  auto link = DaemonLink::connect(endpoint);
  auto text = link ? link->ask_line(protocol::OverviewRequest()) : pass_on(link);
  if (text) text = protocol::reply_to_json(std::move(*text));
  return text ? print(*text) : report(text.error(), true);
}

}  // namespace

int status_command(const Strings& arguments) {
  EndpointOptions endpoint;
  bool detailed = false;
  bool leases = false;
  bool json = false;
  const Syntax syntax{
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
  if (const auto status = parse_arguments(syntax, arguments)) return *status;
  if (leases) return print_leases(endpoint, json);

  if (json) return print_json(endpoint);
  const auto overview =
      ask_daemon<protocol::Overview>(endpoint, protocol::OverviewRequest{.table = !detailed});
  if (!overview) return report(overview.error());
  return print(status_text(*overview, StatusLayout::detect(detailed)));
}

}  // namespace gl::cli
