#include "os/process_tree.h"

#include <sys/resource.h>

#include <csignal>
#include <map>
#include <random>
#include <set>

#include "os/container.h"
#include "os/files.h"

namespace gl::os {
namespace {

void add_adopted(const TreeRoots& roots, std::vector<int>& pids) {
  if (!is_alive(roots.supervisor)) return;
  for (const int pid : children_of(roots.supervisor.pid)) {
    const auto child = inspect_process(pid);
    if (!child || child->name == kDetectorName) continue;
    // Older children are the shell's, as in `gpu-lease run ... > >(tee log)`.
    if (std::pair(child->id.start_ticks, pid) >
        std::pair(roots.command.start_ticks, roots.command.pid)) {
      pids.push_back(pid);
    }
  }
}

int newest_pid() {
  const Strings fields = split(read_file("/proc/loadavg").value_or(""), " \n");
  return fields.empty() ? 0 : to_integer<int>(fields.back()).value_or(0);
}

class Search {
 public:
  Search(const TreeRoots& roots, MarkIndex& marks) : roots_(roots), marks_(marks) {}

  std::vector<ProcessInfo> run() {
    marks_.catch_up();
    add_marked();
    for (const ProcessId& process : roots_.known) {
      if (is_alive(process)) add(process.pid);
    }
    if (is_alive(roots_.command)) add(roots_.command.pid);
    std::vector<int> adopted;
    add_adopted(roots_, adopted);
    for (const int pid : adopted) add(pid);

    // A process that forks and exits keeps ahead of any listing, so the pids that were given out
    // meanwhile are followed until there are no more.
    constexpr int kMostRounds = 100;
    for (int round = 0; round < kMostRounds && marks_.catch_up(); ++round) add_marked();
    return std::move(found_);
  }

 private:
  void add_marked() {
    for (const int pid : marks_.pids_with(roots_.mark)) {
      if (!seen_.contains(pid) && is_marked(pid, roots_)) add(pid);
    }
  }

  /// With its descendants.
  void add(int root) {
    for (std::vector<int> pending{root}; !pending.empty();) {
      const int pid = pending.back();
      pending.pop_back();
      if (!seen_.insert(pid).second) continue;
      if (auto process = inspect_process(pid)) found_.push_back(std::move(*process));
      for (const int child : children_of(pid)) pending.push_back(child);
    }
  }

  const TreeRoots& roots_;
  MarkIndex& marks_;
  std::set<int> seen_{::getpid()};
  std::vector<ProcessInfo> found_;
};

}  // namespace

// 52 bits, so that any JSON reader keeps it exact, with the top one set to stand out from limits.
constexpr uint64_t kLowestMark = uint64_t{1} << 51U;

bool could_be_mark(uint64_t mark) { return mark >= kLowestMark && mark < 2 * kLowestMark; }

uint64_t new_mark() {
  static std::random_device source;
  static std::mt19937_64 generator((uint64_t{source()} << 32U) | source());
  return kLowestMark + generator() % kLowestMark;
}

bool set_own_mark(uint64_t mark) {
  const rlimit limit{mark, RLIM_INFINITY};
  return ::setrlimit(RLIMIT_LOCKS, &limit) == 0;
}

void set_mark(int pid, uint64_t mark) {
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) != 0) return;
  limit.rlim_cur = mark;
  ::prlimit(pid, RLIMIT_LOCKS, &limit, nullptr);
}

void clear_own_mark() { set_own_mark(RLIM_INFINITY); }

std::optional<uint64_t> mark_of(int pid) {
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0) return limit.rlim_cur;
  if (errno == ESRCH) return std::nullopt;
  // The system call needs the same ids or a capability; the file is open to all.
  const std::string limits = process_file(pid, "limits");
  constexpr std::string_view kKey = "Max file locks";
  const size_t key = limits.find(kKey);
  if (key == std::string::npos) return std::nullopt;
  const std::string_view values = trim(std::string_view(limits).substr(key + kKey.size()));
  return to_integer<uint64_t>(values.substr(0, values.find(' ')));
}

void MarkIndex::note(int pid) {
  if (const auto mark = mark_of(pid); mark && could_be_mark(*mark)) pids_.emplace(*mark, pid);
}

void MarkIndex::search() {
  pids_.clear();
  for (const std::string& name : list_folder("/proc")) {
    if (const auto pid = to_integer<int>(name)) note(*pid);
  }
}

bool MarkIndex::catch_up() {
  const int newest = newest_pid();
  const std::optional<int> earlier = std::exchange(newest_, newest);
  if (!earlier || newest < *earlier) {
    search();  // For the first time, or because pids have wrapped around.
    return true;
  }
  for (int pid = *earlier + 1; pid <= newest; ++pid) note(pid);
  return newest > *earlier;
}

std::vector<int> MarkIndex::pids_with(uint64_t mark) {
  std::vector<int> pids;
  const auto [first, last] = pids_.equal_range(mark);
  for (auto entry = first; entry != last; ++entry) pids.push_back(entry->second);
  return pids;
}

bool is_marked(int pid, const TreeRoots& roots) {
  return mark_of(pid) == roots.mark &&
         (roots.owner == 0 || user_of(pid) == roots.owner || starter_of_container(pid) == 0U) &&
         status_field(pid, "Tgid") == std::to_string(pid);  // Threads have pids too.
}

std::vector<ProcessInfo> find_tree(const TreeRoots& roots, MarkIndex& marks) {
  return Search(roots, marks).run();
}

std::vector<ProcessInfo> find_tree(const TreeRoots& roots) {
  MarkIndex marks;
  return find_tree(roots, marks);
}

void drop_helpers(std::vector<ProcessInfo>& processes, const Strings& names,
                  const ProcessId& command) {
  std::multimap<int, int> children;
  std::vector<int> pending;
  for (const ProcessInfo& process : processes) {
    children.emplace(process.parent, process.id.pid);
    if (process.id != command && is_named(process, names)) pending.push_back(process.id.pid);
  }
  std::set<int> helpers;
  while (!pending.empty()) {
    const int pid = pending.back();
    pending.pop_back();
    if (!helpers.insert(pid).second) continue;
    const auto [first, last] = children.equal_range(pid);
    for (auto child = first; child != last; ++child) pending.push_back(child->second);
  }
  std::erase_if(processes, [&](const ProcessInfo& one) { return helpers.contains(one.id.pid); });
}

bool signal_each(const std::vector<ProcessInfo>& processes, int signal) {
  bool allowed = true;
  for (const ProcessInfo& process : processes) {
    if (!send_signal(process.id, signal) && errno == EPERM) allowed = false;
    if (process.stopped) send_signal(process.id, SIGCONT);
  }
  return allowed;
}

}  // namespace gl::os
