#pragma once

#include "fake_supervisor.h"

namespace gl::simulation {

/// Starts supervisors and keeps them for as long as their processes live.
class FakeHost final : public daemon::JobHost {
 public:
  FakeHost(World& world, Promises& promises, FakeSupervisor::RunInside run_inside);

  /// Starts `gpu-lease run` as a child of this process, or in a user's shell if that is 0.
  void start_run(Job request, int parent_pid = 0);
  /// Kills a supervisor, or has one give up waiting.
  void disturb_one();
  void on_daemon_exit();
  void reboot() { supervisors_.clear(); }

  [[nodiscard]] const HostResources& resources() const override { return resources_; }
  void cap(const Job& /*job*/) override {}
  int pick_port(const std::set<int>& /*taken*/) override { return 0; }
  void place(const Job& job, const std::string& callers_cgroup,
             std::function<void(const Result<>&)> done) override;
  [[nodiscard]] bool can_fence() const override { return true; }
  Result<> fence(const Job& job, bool only_if_missing) override;
  Result<Launch> launch(const Job& job, const Identity& identity, Callback on_hang_up) override;
  void dismantle(const Job& /*job*/, bool /*left_helpers*/) override {}

 private:
  FakeSupervisor& add(Job job, int pid);
  bool fails();

  World& world_;
  Promises& promises_;
  FakeSupervisor::RunInside run_inside_;
  std::map<int, std::shared_ptr<FakeSupervisor>> supervisors_;
  HostResources resources_{{0, 1, 2, 3}, 8 * kGiB};
  uint64_t last_mark_ = uint64_t{1} << 32U;
};

}  // namespace gl::simulation
