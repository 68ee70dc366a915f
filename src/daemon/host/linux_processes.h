#pragma once

#include "daemon/host/job_cgroups.h"
#include "daemon/host/processes.h"

namespace gl::daemon {

/// A search of /proc takes long on a busy machine, so it is made off the loop, and one search
/// serves all the queries that have come meanwhile.
class LinuxProcesses final : public Processes {
 public:
  LinuxProcesses(Loop& loop, const JobCgroups& cgroups)
      : loop_(loop), cgroups_(cgroups), worker_(loop, 1) {}

  [[nodiscard]] std::optional<os::ProcessInfo> inspect(int pid) const override;
  [[nodiscard]] std::optional<UserId> user_of(int pid) const override;
  [[nodiscard]] std::optional<uint64_t> mark_of(int pid) const override;
  [[nodiscard]] std::vector<JobId> jobs_around(int pid) const override;
  [[nodiscard]] std::optional<UserId> container_starter(int pid) const override;
  Registration watch_exit(const ProcessId& process, Callback on_exit) override;
  void pause(const ProcessId& process) override;
  void list(TreeQuery query, std::function<void(const TreeAnswer&)> done) override;

 private:
  struct Pending {
    TreeQuery query;
    std::function<void(const TreeAnswer&)> done;
  };

  void search();

  Loop& loop_;
  const JobCgroups& cgroups_;
  Workers worker_;
  std::vector<Pending> pending_;
  bool is_searching_ = false;
};

}  // namespace gl::daemon
