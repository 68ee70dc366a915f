#include "daemon/host/controllers.h"

#include <algorithm>

#include "daemon/runtime/log.h"
#include "os/files.h"
#include "os/host_use.h"

namespace gl::daemon {
namespace {

constexpr int kMostWeight = 10'000;

void set_if_changed(const os::Cgroup& cgroup, const char* file, const std::string& value) {
  if (cgroup.read(file) != value) cgroup.write(file, value + "\n");
}

/// The kernel rounds to pages. A whole number of MiB reads back as it was written.
std::string in_whole_mib(Bytes size) { return std::to_string(size / kMiB * kMiB); }

}  // namespace

Controllers::Controllers(const os::Cgroup& base, const os::Cgroup& top)
    : base_(base),
      top_(top),
      has_cpu_(base.enable("cpu", top)),
      has_cpuset_(base.enable("cpuset", top)),
      has_memory_(base.enable("memory", top)) {
  pass_down(base_);
}

HostResources Controllers::within_limits(HostResources machine) const {
  if (!has_memory_) return machine;
  auto limits = os::Cgroup(os::folder_of(base_.folder())).limits_below(top_);
  machine.ram =
      std::min(machine.ram, to_integer<Bytes>(trim(limits["memory.max"])).value_or(machine.ram));
  return machine;
}

// cpuset is turned on only when a job needs it, as it slows every move into a cgroup.
void Controllers::pass_down(const os::Cgroup& group) const {
  if (has_memory_ || has_cpu_)
    group.write("cgroup.subtree_control",
                formatted("{} {}", has_memory_ ? "+memory" : "", has_cpu_ ? "+cpu" : ""));
}

void Controllers::cap(const Job& job, const std::string& cgroup) const {
  const auto& [cpus, ram] = job.spec->host;
  if (cgroup.empty() || job.spec->host.empty()) return;
  // A cgroup inside another job's may have no controllers. The outer job's limits then apply.
  const os::Cgroup own(cgroup);
  bool is_set = true;
  // Limits that came along from the caller of `run` are never widened.
  if (ram > 0 && has_memory_ && own.enable("memory", top_) &&
      ram < to_integer<Bytes>(own.read("memory.max")).value_or(ram + 1)) {
    is_set = own.write("memory.max", std::to_string(ram));
    own.write("memory.swap.max", "0");
  }
  if (cpus > 0 && has_cpuset_ && own.enable("cpuset", top_) && own.read("cpuset.cpus").empty())
    is_set = own.write("cpuset.cpus", job.attempt->cores) && is_set;
  if (!is_set) log("the kernel does not cap job {}: {}", job.id, os::error_text());
}

void Controllers::cap_all(const HostResources& most) const {
  if (has_cpuset_) set_if_changed(base_, "cpuset.cpus", format_cores(most.cores));
  if (has_memory_)
    set_if_changed(base_, "memory.max", most.ram > 0 ? in_whole_mib(most.ram) : "max");
}

void Controllers::share_out(const std::vector<Share>& shares) const {
  if (!has_cpu_ && !has_memory_) return;
  std::map<std::string, Share> sums{{base_.folder(), {}}};
  for (const std::string& user : os::list_subfolders(base_.folder()))
    sums.try_emplace(formatted("{}/{}", base_.folder(), user));
  for (const Share& share : shares) {
    for (std::string folder = share.cgroup; folder.starts_with(base_.folder());
         folder = os::folder_of(folder)) {
      sums[folder].weight += share.weight;
      sums[folder].floor += share.floor;
    }
  }
  if (has_memory_)
    raise_floors_above(base_.read("memory.low"), in_whole_mib(sums[base_.folder()].floor));
  for (const auto& [folder, sum] : sums) {
    const os::Cgroup cgroup(folder);
    if (has_memory_) set_if_changed(cgroup, "memory.low", in_whole_mib(sum.floor));
    if (has_cpu_ && sum.weight > 0 && folder != base_.folder())
      set_if_changed(cgroup, "cpu.weight", std::to_string(std::min(sum.weight, kMostWeight)));
  }
}

/// A floor counts only if every cgroup above has one too. A floor that somebody else set is kept.
void Controllers::raise_floors_above(const std::string& earlier, const std::string& floor) const {
  for (std::string folder = os::folder_of(base_.folder()); folder.size() > top_.folder().size();
       folder = os::folder_of(folder)) {
    const os::Cgroup above(folder);
    const std::string present = above.read("memory.low");
    if (present != floor && (present == "0" || present == earlier))
      above.write("memory.low", floor);
  }
}

std::string Controllers::out_of_memory_note(const Job& job) const {
  if (!has_memory_ || job.attempt->cgroup.empty()) return "";
  const os::Cgroup own(job.attempt->cgroup);
  const std::string events = own.read("memory.events");
  const uint64_t kills = os::figure_in(events, "oom_kill").value_or(0);
  if (kills == 0) return "";
  const Bytes ram = job.spec->host.ram;
  const bool is_at_cap = os::figure_in(events, "oom") > 0U && ram > 0;
  return formatted(
      "it ran out of host memory: the kernel killed {} of it, as {}", counted(kills, "process"),
      is_at_cap ? formatted("it reached its --ram of {}; ask for more", format_ram(ram))
                : "the machine or its owner had none left; book some with --ram");
}

}  // namespace gl::daemon
