#include "fake_supervisor.h"

namespace gl::simulation {

// ---- The daemon

void FakeSupervisor::connect(Callback on_hang_up) {
  const auto receive = [own = weak_from_this()](const auto& message) {
    if (const auto self = own.lock()) self->on_message(message);
  };
  link_ = std::make_shared<FakeLink>(world_.timeline, receive, std::move(on_hang_up));
}

void FakeSupervisor::send(const auto& request) {
  if (!link_) return;
  link_->send([&world = world_, link = link_.get(), pid = pid_, request] {
    handle(world, {link->shared_from_this(), pid}, request);
  });
}

void FakeSupervisor::run() {
  connect();
  world_.kernel.end(std::exchange(command_, 0), kKilled);
  command_ = fork();
  job_.attempt.edit().supervisor = FakeKernel::id_of(pid_);
  job_.attempt.edit().process = FakeKernel::id_of(command_);
  link_->send([&world = world_, link = link_.get(), pid = pid_, draft = job_] {
    handle_run(world, {link->shared_from_this(), pid}, draft);
  });
}

std::shared_ptr<FakeLink> FakeSupervisor::begin(Callback on_hang_up) {
  connect(std::move(on_hang_up));
  send(protocol::BeginRequest{job_.id});
  return link_;
}

void FakeSupervisor::on_daemon_exit() {
  if (link_) link_->cut();
}

void FakeSupervisor::reconnect() {
  link_.reset();
  world_.timeline.later(world_.timeline.up_to(250ms), [this, own = weak_from_this()] {
    if (own.expired()) return;
    if (!world_.is_serving()) return reconnect();
    if (job_.id == 0) return run();
    connect();
    if (unstored_stop_) send(*unstored_stop_);
    if (report_) return send(*report_);
    send(protocol::ResumeRequest{.job = job_.id, .started = has_started_});
  });
}

void FakeSupervisor::learn_id(JobId id) {
  if (std::exchange(job_.id, id) != id) promises_.on_id_told(job_);
}

void FakeSupervisor::on_message(const std::optional<Result<protocol::Event>>& message) {
  if (!message) return reconnect();
  const protocol::Event* event = *message ? &**message : nullptr;
  const auto* done = std::get_if<protocol::Done>(event);
  if (const auto* queued = std::get_if<protocol::Queued>(event)) {
    learn_id(queued->job);
  } else if (const auto* grant = std::get_if<protocol::Granted>(event)) {
    learn_id(grant->job);
    start_command(*grant, 1);
  } else if (const auto* order = std::get_if<protocol::Launch>(event)) {
    start_command(order->grant, order->attempt);
  } else if (const auto* stop = std::get_if<protocol::UnstoredStop>(event)) {
    unstored_stop_ = *stop;
  } else if (event == nullptr || done != nullptr) {
    const bool keeps_logging =
        job_.rules().is_launched && done != nullptr && !done->leftovers.empty();
    if (!has_started_ || (report_ && !keeps_logging)) leave();
  }
}

void FakeSupervisor::give_up() {
  if (has_started_ || !job_.rules().has_client) return;
  send(protocol::WithdrawRequest{"its caller gave up"});
  leave();
}

void FakeSupervisor::leave() { world_.kernel.end(pid_, 0); }

void FakeSupervisor::on_own_exit() {
  if (link_) link_->hang_up();
  // A child that waits to be released sees its pipe close.
  if (!has_started_) world_.kernel.end_after(world_.timeline.latency(), command_, kKilled);
}

// ---- The command

int FakeSupervisor::fork() {
  Process child = *world_.kernel.find(pid_);
  child.subreapers.push_back(pid_);
  child.has_yet_to_start = false;
  return world_.kernel.spawn(std::move(child));
}

void FakeSupervisor::start_command(const protocol::Granted& grant, int attempt) {
  Timeline& timeline = world_.timeline;
  FakeKernel& kernel = world_.kernel;
  if (std::exchange(has_started_, true)) return;
  kernel.find(pid_)->has_yet_to_start = false;
  if (command_ == 0) command_ = fork();
  Process* command = kernel.find(command_);
  if (command == nullptr) return;
  job_.attempt.edit().gpus = grant.gpus;
  job_.attempt.edit().number = attempt;
  promises_.on_command_start(job_);

  for (const GpuNames& gpu : grant.gpus) command->gpus.push_back(gpu.index);
  command->memory = 10 * kGiB;
  command->ignores_sigterm = timeline.one_in(5);
  // Only a time limit ends one that hangs.
  if (!job_.terms.time_limit || !timeline.one_in(15))
    kernel.end_after(timeline.up_to(timeline.one_in(2) ? 4s : 20ms), command_,
                     timeline.one_in(4) ? 1 : 0);
  if (timeline.one_in(6))
    kernel.end_after(timeline.up_to(timeline.one_in(2) ? 5s : 300ms), kernel.spawn(*command), 0);
  if (world_.is_calm || !timeline.one_in(job_.parent == 0 ? 6 : 12)) return;
  for (auto left = timeline.between(1, 3); left > 0; --left) run_inside_(job_, command_);
}

void FakeSupervisor::on_descendant_exit(int pid, int status) {
  if (pid == command_) {
    exit_code_ = status;
    if (has_started_ && status == 0) promises_.on_command_success(job_.id);
  }
  if (!exit_code_) return;
  world_.timeline.later(world_.timeline.latency(), [own = weak_from_this()] {
    if (const auto self = own.lock()) self->report();
  });
}

void FakeSupervisor::report() {
  if (!has_started_) return give_up();
  const auto& all = world_.kernel.all();
  const bool is_tree_empty = std::none_of(all.begin(), all.end(), [this](const auto& entry) {
    const std::vector<int>& above = entry.second.subreapers;
    return std::find(above.begin(), above.end(), pid_) != above.end();
  });
  if (report_ && report_->tree_empty == is_tree_empty) return;
  report_ = {job_.id, exit_code_.value_or(0), "", is_tree_empty, world_.timeline.now().wall};
  send(*report_);
}

}  // namespace gl::simulation
