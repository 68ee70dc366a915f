#include "fake_host.h"

namespace gl::simulation {

FakeHost::FakeHost(World& world, Promises& promises, FakeSupervisor::RunInside run_inside)
    : world_(world), promises_(promises), run_inside_(std::move(run_inside)) {
  world.kernel.on_each_exit([this](int pid, const Process& process, int status) {
    if (const auto own = supervisors_.extract(pid)) own.mapped()->on_own_exit();
    for (const int above : process.subreapers) {
      if (supervisors_.contains(above)) supervisors_.at(above)->on_descendant_exit(pid, status);
    }
  });
}

FakeSupervisor& FakeHost::add(Job job, int pid) {
  return *(supervisors_[pid] = std::make_shared<FakeSupervisor>(world_, promises_, std::move(job),
                                                                pid, run_inside_));
}

void FakeHost::start_run(Job request, int parent_pid) {
  Process process{.uid = request.uid};
  if (const Process* parent = world_.kernel.find(parent_pid))
    process = {parent->uid, parent->job, parent->mark, parent->subreapers};
  const int pid = world_.kernel.spawn(std::move(process));
  add(std::move(request), pid).run();
  if (!world_.timeline.one_in(3)) return;
  // As with --wait-timeout.
  world_.timeline.later(world_.timeline.up_to(1s), [this, pid] {
    if (supervisors_.contains(pid)) std::shared_ptr(supervisors_.at(pid))->give_up();
  });
}

void FakeHost::disturb_one() {
  if (supervisors_.empty()) return;
  const auto [pid, supervisor] =
      *std::next(supervisors_.begin(), world_.timeline.between(0, std::ssize(supervisors_) - 1));
  if (world_.timeline.one_in(3)) return world_.kernel.end(pid, kKilled);
  supervisor->give_up();
}

void FakeHost::on_daemon_exit() {
  for (const auto& [pid, supervisor] : supervisors_) supervisor->on_daemon_exit();
}

bool FakeHost::fails() { return !world_.is_calm && world_.timeline.one_in(60); }

void FakeHost::place(const Job& job, const std::string& /*callers_cgroup*/,
                     std::function<void(const Result<>&)> done) {
  world_.timeline.for_daemon(world_.timeline.latency(),
                             [this, pid = job.attempt->process.pid, done = std::move(done)] {
                               if (world_.kernel.find(pid) == nullptr)
                                 return done(fail(Code::kCancelled, "it has gone"));
                               done({});
                             });
}

Result<> FakeHost::fence(const Job& /*job*/, bool /*only_if_missing*/) {
  if (fails()) return fail(Code::kInternal, "the fence cannot be attached");
  return {};
}

Result<FakeHost::Launch> FakeHost::launch(const Job& job, const Identity& /*identity*/,
                                          Callback on_hang_up) {
  if (fails() || !world_.timeline.daemon_acts())
    return fail(world_.timeline.one_in(2) ? Code::kBusy : Code::kInternal, "it cannot fork");
  const int pid = world_.kernel.spawn(
      {.uid = job.uid, .job = job.id, .mark = ++last_mark_, .has_yet_to_start = true});
  return Launch{formatted("job-{}", job.id), true, last_mark_,
                add(job, pid).begin(std::move(on_hang_up))};
}

}  // namespace gl::simulation
