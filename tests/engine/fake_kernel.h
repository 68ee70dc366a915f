#pragma once

#include "daemon/host/processes.h"
#include "timeline.h"

namespace gl::simulation {

constexpr int kTerminated = 143;
constexpr int kKilled = 137;

struct Process {
  UserId uid = 0;
  JobId job = 0;                ///< Whose cgroup it is in.
  uint64_t mark = 0;            ///< Tells one attempt's cgroup from another's.
  std::vector<int> subreapers;  ///< The supervisors above it.
  std::vector<int> gpus;        ///< The indices of those that it is using.
  Bytes memory = 0;             ///< On each of them.
  bool ignores_sigterm = false;
  bool has_yet_to_start = false;  ///< A background supervisor that has not run its command.
  Duration since{};               ///< In `Timeline::elapsed`.
};

/// Processes, which outlive any daemon.
class FakeKernel final : public daemon::Processes {
 public:
  using ExitHandler = std::function<void(int pid, const Process& process, int status)>;

  explicit FakeKernel(Timeline& timeline) : timeline_(timeline) {}

  void on_each_exit(ExitHandler handler) { exit_handlers_.push_back(std::move(handler)); }
  int spawn(Process process);
  /// Does nothing if it has exited.
  void end(int pid, int status);
  void end_after(Duration delay, int pid, int status);
  void reboot();

  [[nodiscard]] const std::map<int, Process>& all() const { return processes_; }
  /// Null if it has exited.
  Process* find(int pid);
  static ProcessId id_of(int pid) { return {pid, static_cast<uint64_t>(pid)}; }

  [[nodiscard]] std::optional<os::ProcessInfo> inspect(int pid) const override;
  [[nodiscard]] std::optional<UserId> user_of(int pid) const override;
  [[nodiscard]] std::optional<uint64_t> mark_of(int pid) const override;
  [[nodiscard]] std::vector<JobId> jobs_around(int pid) const override;
  [[nodiscard]] std::optional<UserId> container_starter(int /*pid*/) const override { return {}; }
  [[nodiscard]] Registration watch_exit(const ProcessId& process, Callback on_exit) override;
  void pause(const ProcessId& /*process*/) override {}
  void list(daemon::TreeQuery query, std::function<void(const daemon::TreeAnswer&)> done) override;

 private:
  [[nodiscard]] std::vector<int> members_of(const Job& job) const;
  daemon::TreeAnswer carry_out(const daemon::TreeQuery& query);

  Timeline& timeline_;
  std::map<int, Process> processes_;
  std::multimap<int, std::weak_ptr<Callback>> watches_;
  std::vector<ExitHandler> exit_handlers_;
  int last_pid_ = 100;
};

}  // namespace gl::simulation
