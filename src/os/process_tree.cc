#include "os/process_tree.h"

#include <cerrno>
#include <csignal>
#include <map>
#include <set>

#include "os/container.h"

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
