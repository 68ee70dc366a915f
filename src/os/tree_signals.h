// Which of a job's processes get a signal that is meant for its program. A trainer can save a
// checkpoint only while its loader workers, and the `tee` behind it, are still there.
#pragma once

#include "os/process.h"

namespace gl::os {

struct TreeMember {
  ProcessInfo process;
  bool has_handler = false;
  bool is_shell = false;
  bool is_launcher = false;  ///< It would pass the signal on to whole process groups.
};

struct SignalTargets {
  std::vector<ProcessInfo> programs;
  /// The processes above them that would go on to their next command once a program has ended.
  std::vector<ProcessInfo> wrappers;
};

/// The uppermost processes that have a handler, and are neither shells nor launchers. Those of the
/// command's own tree come first, as the rest may be servers that they need.
SignalTargets find_programs(const std::vector<TreeMember>& members, const ProcessId& command);
/// As `find_programs`. If that finds none: the innermost shells or launchers that have a handler,
/// or else the command.
SignalTargets find_listeners(const std::vector<TreeMember>& members, const ProcessId& command);

std::vector<TreeMember> classify(const std::vector<ProcessInfo>& processes, int signal,
                                 const Strings& launchers);

/// One step of a stop.
struct StopRound {
  /// The next round is due when these have ended. If there are none, all have had the signal.
  std::vector<ProcessId> awaited;
  bool is_allowed = true;
};

/// Pauses the wrappers and signals the programs.
StopRound signal_programs(const SignalTargets& targets, int signal);
/// Sends SIGTERM to the programs, or to every process if none is a program.
StopRound terminate_next(const std::vector<ProcessInfo>& processes, const ProcessId& command,
                         const Strings& launchers);

}  // namespace gl::os
