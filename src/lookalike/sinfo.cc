#include <algorithm>

#include "lookalike/columns.h"
#include "lookalike/commands.h"
#include "lookalike/values.h"
#include "os/host_use.h"

namespace gl::lookalike {
namespace {

/// The one node. Any partition is accepted, so it is in whichever was asked for.
struct Node {
  std::string partition;
  const protocol::Overview* machine = nullptr;
  std::optional<Duration> most_time;
  std::optional<Duration> usual_time;

  [[nodiscard]] protocol::HostView host() const {
    return machine->host.value_or(protocol::HostView());
  }

  [[nodiscard]] int gpus_that_are(std::initializer_list<GpuState> states) const {
    return static_cast<int>(
        std::count_if(machine->gpus.begin(), machine->gpus.end(), [&](const auto& gpu) {
          return std::find(states.begin(), states.end(), gpu.state) != states.end();
        }));
  }
  [[nodiscard]] int gpus_in_use() const {
    return gpus_that_are({GpuState::kLeased, GpuState::kOutside});
  }
  [[nodiscard]] bool is_busy() const { return gpus_in_use() > 0 || host().cpus_booked > 0; }
  [[nodiscard]] bool is_out() const {
    return gpus_that_are({GpuState::kDrained, GpuState::kFailed, GpuState::kUnknown}) ==
           std::ssize(machine->gpus);
  }

  /// The short name and the long one.
  [[nodiscard]] std::pair<std::string, std::string> state() const {
    if (is_out()) return {"drain", "drained"};
    if (!is_busy()) return {"idle", "idle"};
    if (gpus_that_are({GpuState::kFree}) == 0) return {"alloc", "allocated"};
    return {"mix", "mixed"};
  }

  /// Allocated and idle, and with `has_total` also other and total.
  [[nodiscard]] std::string counts(bool has_total) const {
    const int busy = is_busy() ? 1 : 0;
    const int other = is_out() && !is_busy() ? 1 : 0;
    return formatted("{}/{}{}", busy, 1 - busy - other, has_total ? formatted("/{}/1", other) : "");
  }
};

using Own = const Node&;

std::string own_name(Own /*node*/) { return node_name(); }

constexpr auto kNodeFields = std::to_array<Field<Node>>({
    {{'P', "partition", "PARTITION"},
     [](Own node) { return node.partition + (node.partition == kDefaultPartition ? "*" : ""); }},
    {{'R', "partitionname", "PARTITION"}, [](Own node) { return node.partition; }},
    {{'a', "available", "AVAIL"}, [](Own /*node*/) { return std::string("up"); }},
    {{'l', "time", "TIMELIMIT"},
     [](Own node) { return node.most_time ? short_clock(*node.most_time) : "infinite"; }},
    {{'L', "defaulttime", "DEFAULTTIME"},
     [](Own node) { return node.usual_time ? short_clock(*node.usual_time) : "n/a"; }},
    {{'D', "nodes", "NODES"}, [](Own /*node*/) { return std::string("1"); }},
    {{'A', "nodeai", "NODES(A/I)"}, [](Own node) { return node.counts(false); }},
    {{'F', "nodeaiot", "NODES(A/I/O/T)"}, [](Own node) { return node.counts(true); }},
    {{'t', "statecompact", "STATE"}, [](Own node) { return node.state().first; }},
    {{'T', "statelong", "STATE"}, [](Own node) { return node.state().second; }},
    {{'E', "reason", "REASON"},
     [](Own node) {
       return node.is_out() && !node.machine->gpus.empty() ? node.machine->gpus.front().reason
                                                           : "none";
     }},
    {{'N', "nodelist", "NODELIST"}, own_name},
    {{'n', "nodehost", "HOSTNAMES"}, own_name},
    {{'G', "gres", "GRES"},
     [](Own node) { return formatted("gpu:{}", node.machine->gpus.size()); }},
    {{0, "gresused", "GRES_USED"},
     [](Own node) { return formatted("gpu:{}", node.gpus_in_use()); }},
    {{'c', "cpus", "CPUS"}, [](Own node) { return std::to_string(node.host().cpus); }},
    {{'C', "cpusstate", "CPUS(A/I/O/T)"},
     [](Own node) {
       const protocol::HostView host = node.host();
       return formatted("{}/{}/0/{}", host.cpus_booked, host.cpus - host.cpus_booked, host.cpus);
     }},
    {{'m', "memory", "MEMORY"}, [](Own node) { return std::to_string(node.host().ram_mib); }},
    {{0, "allocmem", "ALLOCMEM"},
     [](Own node) { return std::to_string(node.host().ram_booked_mib); }},
    {{'e', "freemem", "FREE_MEM"},
     [](Own /*node*/) { return std::to_string(os::available_ram() / kMiB); }},
    {{'f', "features", "AVAIL_FEATURES"}, [](Own /*node*/) { return std::string("(null)"); }},
});

std::string usual_node_format(const Given& given, size_t partition_width) {
  const std::string partition = formatted("{}P", std::max<size_t>(partition_width, 9));
  if (given.has("Node")) {
    const std::string start =
        formatted("%{}N  %.6D %.{}", std::max<size_t>(node_name().size(), 8), partition);
    return start + (given.has("long") ? " %.11T %4c %.6m %G" : " %6t");
  }
  if (given.has("summarize")) return "%" + partition + " %.5a %.10l %.16F %N";
  return "%" + partition +
         (given.has("long") ? " %.5a %.10l %.6D %.11T %G %N" : " %.5a %.10l %.6D %.6t %N");
}

Result<int> sinfo(const Given& given, const Strings& /*words*/) {
  if (!given.operands.empty())
    return fail(Code::kUsage, "{} is not a flag; name a partition with -p",
                quoted_value(given.operands.front()));
  auto link = connect_to_daemon();
  const auto limits =
      link ? link->ask<protocol::MachineReply>(protocol::MachineRequest{}) : pass_on(link);
  const auto machine =
      limits ? link->ask<protocol::Overview>(protocol::OverviewRequest{.most_queued = 0})
             : pass_on(limits);
  if (!machine) return pass_on(machine);
  Strings partitions = given.list("partition");
  if (partitions.empty()) partitions = {kDefaultPartition};
  const Strings hosts =
      expand_hosts(given.value("nodes").value_or(node_name())).value_or(Strings());
  const Strings states = split(lower(given.text("states")), ",");
  std::vector<Node> nodes;
  size_t widest = 0;
  for (const std::string& partition : partitions) {
    const Node node{partition, &*machine, limits->most_time, limits->usual_time};
    const auto is_in = [&](const std::string& state) {
      return node.state().second.starts_with(state);
    };
    if (std::count(hosts.begin(), hosts.end(), node_name()) > 0 &&
        (states.empty() || std::any_of(states.begin(), states.end(), is_in)))
      nodes.push_back(node);
    widest = std::max(widest, partition.size());
  }
  const auto table = tabulate(given, usual_node_format(given, widest), kNodeFields, nodes);
  return table ? put(*table) : pass_on(table);
}

}  // namespace

Command sinfo_command() {
  return {{"sinfo [OPTIONS]",
           "Describe this machine as a node. 'gpuq status' says more about its GPUs.",
           {{"format", 'o', "FORMAT", "Like '%P %G %t'"},
            {"Format", 'O', "FIELDS", "Like NodeHost,Gres,GresUsed"},
            {"long", 'l', "", "With its GPUs"},
            {"Node", 'N', "", "By node"},
            {"summarize", 's', "", "With counts of nodes"},
            {"partition", 'p', "NAMES", "Under these names"},
            {"nodes", 'n', "HOSTS", "Only if it is one of these"},
            {"states", 't', "STATES", "Only if it is idle, mix, alloc or drain"},
            {"noheader", 'h', "", "Leave the heading out"},
            {"all", 'a', "", "Accepted: no partition is hidden"},
            {"responding", 'r', "", "Accepted: it has answered"},
            {"sort", 'S', "LETTERS", "Accepted: there is one node"},
            {"exact", 'e', "", "Accepted: there is one node"},
            {"clusters", 'M', "NAMES", "Accepted: there is one"}},
           {{"reservation", 'T', "use 'gpuq calendar'"},
            {"list-reasons", 'R', "use 'gpuq status'"},
            {"json", 0, "use 'gpuq status --json'"}}},
          sinfo};
}

}  // namespace gl::lookalike
