#include "os/tree_signals.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <set>

#include "os/process_tree.h"

namespace gl::os {
namespace {

class Forest {
 public:
  using Members = std::vector<const TreeMember*>;

  explicit Forest(const std::vector<TreeMember>& members) {
    for (const TreeMember& member : members) by_pid_[member.process.id.pid] = &member;
  }

  /// The nearest first.
  [[nodiscard]] Members ancestors_of(const TreeMember& member) const {
    Members ancestors;
    // Pids that were reused during the listing could make a ring.
    for (auto above = by_pid_.find(member.process.parent);
         above != by_pid_.end() && ancestors.size() < by_pid_.size();
         above = by_pid_.find(above->second->process.parent))
      ancestors.push_back(above->second);
    return ancestors;
  }

  [[nodiscard]] SignalTargets targets(const Members& chosen) const {
    SignalTargets found;
    std::set<int> seen;
    for (const TreeMember* member : chosen) {
      found.programs.push_back(member->process);
      for (const TreeMember* above : ancestors_of(*member)) {
        // A launcher may serve its programs meanwhile, as torchrun does with its store.
        if (!above->is_launcher && seen.insert(above->process.id.pid).second)
          found.wrappers.push_back(above->process);
      }
    }
    return found;
  }

 private:
  std::map<int, const TreeMember*> by_pid_;
};

bool is_program(const TreeMember* member) {
  return member->has_handler && !member->is_shell && !member->is_launcher &&
         !member->process.just_forked;
}

/// Counts make and xargs too, as they catch signals only to clean up. A script's process is named
/// after the script, so the executable's name is checked as well.
bool is_shell(const ProcessInfo& process) {
  static const Strings shells{"sh",      "bash", "dash", "ash",  "zsh",  "ksh",   "mksh",
                              "bsd-csh", "csh",  "tcsh", "fish", "make", "gmake", "xargs"};
  std::error_code unreadable;
  const auto file =
      std::filesystem::read_symlink(formatted("/proc/{}/exe", process.id.pid), unreadable);
  const std::string name = file.filename();
  // After an upgrade, " (deleted)" follows the name.
  return is_named(process, shells) || is_named({.name = name.substr(0, name.find(' '))}, shells);
}

}  // namespace

SignalTargets find_programs(const std::vector<TreeMember>& members, const ProcessId& command) {
  const Forest forest(members);
  Forest::Members of_command;
  Forest::Members others;
  for (const TreeMember& member : members) {
    if (!is_program(&member)) continue;
    const Forest::Members above = forest.ancestors_of(member);
    if (std::any_of(above.begin(), above.end(), is_program)) continue;
    const TreeMember& root = above.empty() ? member : *above.back();
    (root.process.id == command ? of_command : others).push_back(&member);
  }
  if (!of_command.empty() || others.empty()) return forest.targets(of_command);
  // The command has nothing to save, but must not go on either.
  SignalTargets targets = forest.targets(others);
  std::set<const TreeMember*> scripts;
  for (const TreeMember& member : members) {
    const Forest::Members above = forest.ancestors_of(member);
    if (member.process.id == command) scripts.insert(&member);
    if (!above.empty() && above.back()->process.id == command)
      scripts.insert(above.begin(), above.end());
  }
  for (const TreeMember* script : scripts) {
    if (!script->is_launcher) targets.wrappers.push_back(script->process);
  }
  return targets;
}

SignalTargets find_listeners(const std::vector<TreeMember>& members, const ProcessId& command) {
  SignalTargets programs = find_programs(members, command);
  if (!programs.programs.empty()) return programs;
  const Forest forest(members);
  Forest::Members chosen;
  std::set<const TreeMember*> outer;
  for (const TreeMember& member : members) {
    if (!member.has_handler) continue;
    const Forest::Members above = forest.ancestors_of(member);
    // A shell's child starts with a copy of the shell's traps, which it is about to drop.
    if (member.process.just_forked && !above.empty() && above.front()->has_handler) continue;
    chosen.push_back(&member);
    outer.insert(above.begin(), above.end());
  }
  std::erase_if(chosen, [&](const TreeMember* member) { return outer.contains(member); });
  for (const TreeMember& member : members) {
    if (chosen.empty() && member.process.id == command) chosen.push_back(&member);
  }
  return forest.targets(chosen);
}

std::vector<TreeMember> classify(const std::vector<ProcessInfo>& processes, int signal,
                                 const Strings& launchers) {
  std::vector<TreeMember> members;
  members.reserve(processes.size());
  for (const ProcessInfo& process : processes) {
    const auto catches = [&] { return catches_signal(process.id.pid, signal); };
    const bool had_handler = catches();
    const bool shell = had_handler && is_shell(process);
    // Asked again, as a shell's child may have executed a program or exited between the looks.
    members.push_back({process, shell || (had_handler && catches() && is_alive(process.id)), shell,
                       is_named(process, launchers)});
    // One that has a child is a subshell at work.
    if (process.just_forked && !children_of(process.id.pid).empty())
      members.back().process.just_forked = false;
  }
  return members;
}

StopRound signal_programs(const SignalTargets& targets, int signal) {
  // Wrappers are paused, not ended: their exit traps and parent-death signals would hit the
  // programs.
  for (const ProcessInfo& wrapper : targets.wrappers) send_signal(wrapper.id, SIGSTOP);
  StopRound round{.is_allowed = signal_each(targets.programs, signal)};
  for (const ProcessInfo& program : targets.programs) round.awaited.push_back(program.id);
  return round;
}

StopRound terminate_next(const std::vector<ProcessInfo>& processes, const ProcessId& command,
                         const Strings& launchers) {
  const SignalTargets targets = find_programs(classify(processes, SIGTERM, launchers), command);
  if (!targets.programs.empty()) return signal_programs(targets, SIGTERM);
  StopRound round{.is_allowed = signal_each(processes, SIGTERM)};
  // A wrapper that has only just been paused is not yet listed as stopped.
  for (const ProcessInfo& process : processes) send_signal(process.id, SIGCONT);
  return round;
}

}  // namespace gl::os
