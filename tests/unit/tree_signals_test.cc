// Which of a job's processes a signal for its program goes to.

#include "os/tree_signals.h"

#include "support.h"

namespace gl::os {
namespace {

using Pids = std::vector<int>;
constexpr ProcessId kCommand{1};

TreeMember plain(int pid, int parent) { return {{.id = {pid}, .parent = parent}}; }
TreeMember program(int pid, int parent) { return {plain(pid, parent).process, true}; }
TreeMember trapping_shell(int pid, int parent) { return {plain(pid, parent).process, true, true}; }
TreeMember launcher(int pid, int parent) { return {plain(pid, parent).process, true, false, true}; }

Pids pids_of(const std::vector<ProcessInfo>& processes) {
  Pids pids;
  for (const ProcessInfo& process : processes) pids.push_back(process.id.pid);
  return pids;
}

TEST(TreeSignals, TheRanksGetItAndNeitherTheirLauncherNorTheirWorkers) {
  const SignalTargets targets = find_programs({trapping_shell(1, 0), launcher(2, 1), plain(3, 1),
                                               program(4, 2), program(5, 2), program(6, 4)},
                                              kCommand);
  EXPECT_EQ(pids_of(targets.programs), Pids({4, 5}));
  EXPECT_EQ(pids_of(targets.wrappers), Pids({1}));
}

TEST(TreeSignals, ServersThatWereLeftRunningComeAfterTheCommand) {
  EXPECT_EQ(pids_of(find_programs({program(1, 0), program(2, 0)}, kCommand).programs), Pids({1}));
  EXPECT_EQ(pids_of(find_programs({plain(1, 0), program(2, 0)}, kCommand).programs), Pids({2}));
}

TEST(TreeSignals, WithNoProgramAWarningGoesToTheInnermostTrapOrElseTheCommand) {
  const std::vector shells{trapping_shell(1, 0), trapping_shell(2, 1), plain(3, 2)};
  EXPECT_EQ(pids_of(find_programs(shells, kCommand).programs), Pids());
  EXPECT_EQ(pids_of(find_listeners(shells, kCommand).programs), Pids({2}));
  EXPECT_EQ(pids_of(find_listeners({plain(1, 0), plain(2, 1)}, kCommand).programs), Pids({1}));
}

TEST(TreeSignals, TheCopyOfATrapInAShellsNewChildDoesNotCount) {
  TreeMember child = trapping_shell(2, 1);
  child.process.just_forked = true;
  EXPECT_EQ(pids_of(find_listeners({trapping_shell(1, 0), child}, kCommand).programs), Pids({1}));
  EXPECT_EQ(pids_of(find_listeners({plain(1, 0), child}, kCommand).programs), Pids({2}));
}

}  // namespace
}  // namespace gl::os
