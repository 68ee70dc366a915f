#include <sys/prctl.h>

#include "os/cgroup.h"
#include "os/files.h"
#include "os/process_tree.h"
#include "os/socket.h"
#include "support.h"

namespace gl::os {
namespace {

TEST(CgroupMount, IsFoundOnAHybridHostAndInAContainer) {
  const CgroupMount hybrid =
      find_cgroup_mount(
          "30 2 0:1 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
          "31 2 0:2 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n")
          .value_or(CgroupMount{});
  EXPECT_EQ(hybrid.folder_for("1:cpu:/a\n0::/\n"), "/sys/fs/cgroup/unified");
  EXPECT_EQ(hybrid.folder_for("0::/user.slice/x\n"), "/sys/fs/cgroup/unified/user.slice/x");
  const CgroupMount contained{"/sys/fs/cgroup", "/docker/abc"};
  EXPECT_EQ(contained.folder_for("0::/docker/abc/x\n"), "/sys/fs/cgroup/x");
  EXPECT_EQ(contained.folder_for("0::/docker/abcd\n"), std::nullopt);
}

TEST(Cgroup, CopiesOnlyTheLimitsThatAreSet) {
  const TempFolder top;
  top.write("slice/memory.max", "1000\n");
  top.write("slice/cpu.max", "max 100000\n");
  for (const char* file :
       {"cgroup.subtree_control", "ours/cgroup.subtree_control", "ours/user/cgroup.subtree_control",
        "ours/user/memory.max", "ours/user/cpu.max"}) {
    top.write(file, "");
  }
  const Cgroup root(folder_of(top / ""));
  EXPECT_TRUE(Cgroup(top / "ours/user").set_limits(Cgroup(top / "slice").limits_below(root), root));
  EXPECT_EQ(read_file(top / "ours/user/memory.max"), "1000\n");
  EXPECT_EQ(read_file(top / "ours/user/cpu.max"), "");
  EXPECT_EQ(read_file(top / "ours/cgroup.subtree_control"), "+memory");
  EXPECT_EQ(read_file(top / "ours/user/cgroup.subtree_control"), "");
}

TEST(Cgroup, TheTightestLimitOfEachKindCounts) {
  const TempFolder top;
  top.write("memory.max", "1\n");
  top.write("system.slice/memory.max", "8000\n");
  top.write("system.slice/cpu.max", "300000 100000\n");
  top.write("system.slice/cpuset.cpus", "0-7\n");
  top.write("system.slice/a.service/memory.max", "max\n");
  top.write("system.slice/a.service/cpu.max", "500000 250000\n");
  top.write("system.slice/a.service/cpuset.cpus", "\n");
  top.write("system.slice/a.service/pids.max", "64\n");
  EXPECT_EQ(Cgroup(top / "system.slice/a.service").limits_below(Cgroup(folder_of(top / ""))),
            (Cgroup::Limits{{"cpu.max", "500000 250000\n"},
                            {"cpuset.cpus", "0-7\n"},
                            {"memory.max", "8000\n"},
                            {"pids.max", "64\n"}}));
}

TEST(Process, ANameCannotForgeTheFieldsAfterIt) {
  ::prctl(PR_SET_NAME, "a) Z 1 (b");
  const ProcessInfo self = inspect_process(::getpid()).value_or(ProcessInfo{});
  EXPECT_EQ(self.name, "a) Z 1 (b");
  EXPECT_EQ(self.parent, ::getppid());
  EXPECT_TRUE(open_process(self.id));
  EXPECT_FALSE(open_process({self.id.pid, self.id.start_ticks + 1}));
}

TEST(ProcessTree, HelpersTakeTheirChildrenButNotTheCommand) {
  std::vector<ProcessInfo> tree{
      {{1}, 0, "sccache"}, {{2}, 1, "sccache"}, {{3}, 2, "nvcc"}, {{4}, 1, "python"}};
  drop_helpers(tree, {"sccache"}, {1});
  ASSERT_EQ(tree.size(), 2);
  EXPECT_EQ(std::pair(tree[0].id.pid, tree[1].id.pid), std::pair(1, 4));
}

TEST(Socket, WorksAtAPathTooLongForItsAddress) {
  const TempFolder folder;
  const std::string deep = folder / std::string(150, 'd');
  ASSERT_TRUE(make_folders(deep, 0700));
  const auto listener = listen_at(deep + "/socket");
  ASSERT_TRUE(listener);
  EXPECT_TRUE(connect_to(deep + "/socket"));
}

TEST(Files, APrivateFolderIsNeverALink) {
  const TempFolder folder;
  std::filesystem::create_directory_symlink(folder / "", folder / "link");
  EXPECT_TRUE(fails_with(make_own_folder(folder / "link", 0700), "move it away"));
}

}  // namespace
}  // namespace gl::os
