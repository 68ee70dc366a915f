#include "os/host_use.h"

#include <linux/kcmp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "os/files.h"
#include "os/process.h"

namespace gl::os {
namespace {

constexpr Bytes kKiB = 1024;
using CoreMask = std::array<cpu_set_t, kMostCores / CPU_SETSIZE>;

Bytes memory_figure(std::string_view key) {
  return figure_in(read_file("/proc/meminfo").value_or(""), key).value_or(0) * kKiB;
}

}  // namespace

std::optional<uint64_t> figure_in(std::string_view text, std::string_view key) {
  for (const std::string& line : split(text, "\n")) {
    const Strings words = line.starts_with(key) ? split(line, ": \t") : Strings();
    if (words.size() > 1 && words[0] == key) return to_integer<uint64_t>(words[1]);
  }
  return std::nullopt;
}

Cores affinity_of(int pid) {
  CoreMask mask{};
  ::sched_getaffinity(pid, sizeof mask, mask.data());
  Cores cores;
  for (int core = 0; core < kMostCores; ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(core);
  }
  return cores;
}

bool set_affinity(int pid, const Cores& cores) {
  CoreMask mask{};
  for (const int core : cores) CPU_SET_S(core, sizeof mask, mask.data());
  return ::sched_setaffinity(pid, sizeof mask, mask.data()) == 0;
}

HostResources own_resources() {
  std::vector<std::pair<int, int>> by_first_sibling;
  for (const int core : affinity_of(0)) {
    const Cores siblings = parse_cores(
        read_file(formatted("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core))
            .value_or(""));
    by_first_sibling.emplace_back(siblings.empty() ? core : siblings.front(), core);
  }
  std::sort(by_first_sibling.begin(), by_first_sibling.end());
  HostResources resources{.ram = memory_figure("MemTotal")};
  for (const auto& [first, core] : by_first_sibling) resources.cores.push_back(core);
  return resources;
}

Bytes available_ram() { return memory_figure("MemAvailable"); }

Duration cpu_time_of(int pid) {
  // Positions after the name, of utime, stime, cutime and cstime; see proc_pid_stat(5).
  constexpr size_t kFirstTime = 11;
  constexpr size_t kLastTime = 14;
  const Strings fields = stat_fields(pid);
  int64_t ticks = 0;
  for (size_t i = kFirstTime; i <= kLastTime && i < fields.size(); ++i)
    ticks += to_integer<int64_t>(fields[i]).value_or(0);
  return Duration(ticks * 1000 / ::sysconf(_SC_CLK_TCK));
}

Bytes ram_of(int pid) {
  const std::string status = process_file(pid, "status");
  return (figure_in(status, "RssAnon").value_or(0) + figure_in(status, "RssShmem").value_or(0)) *
         kKiB;
}

std::optional<Bytes> proportional_ram_of(int pid) {
  const std::string sums = process_file(pid, "smaps_rollup");
  const auto own = figure_in(sums, "Pss_Anon");
  if (!own) return std::nullopt;
  return (*own + figure_in(sums, "Pss_Shmem").value_or(0)) * kKiB;
}

bool is_in_parents_memory(int pid) {
  const auto process = inspect_process(pid);
  return process && ::syscall(SYS_kcmp, pid, process->parent, KCMP_VM, 0, 0) == 0;
}

int oom_score_adj_of(int pid) {
  return to_integer<int>(trim(process_file(pid, "oom_score_adj"))).value_or(0);
}

bool set_oom_score_adj(int pid, int adjustment) {
  return write_file(formatted("/proc/{}/oom_score_adj", pid), std::to_string(adjustment));
}

}  // namespace gl::os
