#pragma once

#include "promises.h"
#include "requests.h"

namespace gl::simulation {

/// `gpu-lease run`, or a background job's supervisor, with a command that does something random.
class FakeSupervisor : public std::enable_shared_from_this<FakeSupervisor> {
 public:
  /// Makes a `run` inside a job, as a child of the process with this pid.
  using RunInside = std::function<void(const Job& outer, int pid)>;

  /// `job` is the request of a `run`, or the job that a background supervisor was launched for.
  FakeSupervisor(World& world, Promises& promises, Job job, int pid, RunInside run_inside)
      : world_(world),
        promises_(promises),
        job_(std::move(job)),
        pid_(pid),
        run_inside_(std::move(run_inside)) {}

  void run();
  std::shared_ptr<FakeLink> begin(Callback on_hang_up);

  void on_descendant_exit(int pid, int status);
  void on_own_exit();
  void on_daemon_exit();
  /// As Ctrl-C or --wait-timeout does to a `run` that waits.
  void give_up();

 private:
  void connect(Callback on_hang_up = {});
  void reconnect();
  void send(const auto& request);
  void on_message(const std::optional<Result<protocol::Event>>& message);
  void learn_id(JobId id);
  int fork();
  void start_command(const protocol::Granted& grant, int attempt);
  void report();
  void leave();

  World& world_;
  Promises& promises_;
  Job job_;
  int pid_;
  RunInside run_inside_;
  std::shared_ptr<FakeLink> link_;
  int command_ = 0;
  bool has_started_ = false;
  std::optional<int> exit_code_;
  std::optional<protocol::FinishRequest> report_;
  std::optional<protocol::UnstoredStop> unstored_stop_;
};

}  // namespace gl::simulation
