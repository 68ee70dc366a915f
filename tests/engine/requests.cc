#include "requests.h"

#include "daemon/jobs/grant.h"
#include "model/sweep_plan.h"

namespace gl::simulation {
namespace {

void take_id(World& world, Job& job) {
  job.id = world.daemon->journal.take_ids(1 + job.sweep->tasks).value();
  job.submitted_at = world.timeline.now().wall;
  job.first_reading = world.gpus.next_reading();
}

Result<> admit_run(World& world, const Caller& caller, Job job) {
  daemon::JobSystem& jobs = *world.daemon;
  Process* child = world.kernel.find(job.attempt->process.pid);
  if (child == nullptr || world.kernel.find(caller.pid) == nullptr || world.gpus.gpus().empty())
    return fail(Code::kDenied, "it has no child, or no GPU is known");
  for (const auto& [id, earlier] : jobs.table.with_clients()) {
    if (earlier->attempt->supervisor != job.attempt->supervisor) continue;
    jobs.engine.send(id, event::Superseded{});
    break;
  }
  const Job* outer = jobs.table.find(job.parent);
  if (job.parent != 0 && (outer == nullptr || !outer->has_lease() || outer->is_ending()))
    return fail(Code::kCancelled, "the job around it is being stopped");

  const Job* kept = nullptr;
  for (const auto& [id, other] : jobs.table.with_clients()) {
    if (!job.spec->key.empty() && other->spec->key == job.spec->key && other->uid == job.uid &&
        other->parent == job.parent && other->phase() == Phase::kCommand)
      kept = other;
  }
  if (kept != nullptr && !kept->is<Away>()) return fail(Code::kBusy, "its key is in use");
  take_id(world, job);
  if (kept != nullptr) job.id = kept->id;
  child->job = job.id;
  child->mark = job.attempt.edit().mark = job.attempt->process.pid;
  job.attempt.edit().cgroup = formatted("job-{}", job.id);
  jobs.engine.arrive(std::move(job), caller.link);
  return {};
}

bool is_client_of(World& world, const Caller& caller, JobId id) {
  return world.daemon->engine.client_of(id) == caller.link.get();
}

/// Nothing, after a refusal, unless the caller supervises the job.
std::optional<Job> own_job(World& world, const Caller& caller, JobId id) {
  const auto job = world.daemon->journal.recall(id);
  if (job && (is_client_of(world, caller, id) || (job->attempt->supervisor.pid == caller.pid &&
                                                  world.kernel.find(caller.pid) != nullptr)))
    return *job;
  caller.link->refuse({Code::kDenied, "another process supervises it"});
  return std::nullopt;
}

void send_done(World& world, const Caller& caller, const Job& ended) {
  const auto send = [caller, done = daemon::done_event(ended)] { caller.link->tell(done); };
  if (ended.rules().has_client) return send();
  (void)world.daemon->journal.write();
  world.daemon->journal.once_written(send);
}

}  // namespace

void handle_submit(World& world, Job draft, const std::function<void(const Job&)>& acknowledge) {
  std::vector<Task> points;
  if (!draft.spec->plan.empty()) {
    points = expand_sweep(draft.spec->plan).value();
    draft.kind = JobKind::kSweep;
    draft.status = Summing{};
    draft.sweep.edit() = {.tasks = static_cast<int>(points.size()), .has_implicit_tasks = true};
  }
  daemon::JobSystem& jobs = *world.daemon;
  jobs.journal.when_ids_ready(1 + points.size(), [=, &world, &jobs](const Result<>& ready) mutable {
    if (!ready) return;
    take_id(world, draft);
    const Context context{.environment = {formatted("SHELL_NUMBER={}", draft.id % 3)},
                          .umask = static_cast<int>(draft.uid)};
    draft.context = jobs.environments.share({draft.uid, protocol::encode_record(context)});
    if (!jobs.engine.submit(draft, make_tasks(draft, points)))
      return jobs.environments.drop_if_unused(draft.context);
    jobs.journal.sync([&world, draft, acknowledge](const Result<>& synced) {
      if (synced && world.timeline.daemon_acts()) acknowledge(draft);
    });
    jobs.gate.admit(draft.id, [] {});
  });
}

void handle_run(World& world, const Caller& caller, Job draft) {
  world.daemon->journal.when_ids_ready(
      1, [&world, caller, draft = std::move(draft)](const Result<>& ready) {
        if (!caller.link->is_open()) return;
        const auto admitted = ready ? admit_run(world, caller, draft) : ready;
        if (!admitted) caller.link->refuse(admitted.error());
      });
}

void handle(World& world, const Caller& caller, const protocol::BeginRequest& request) {
  const Job* job = world.daemon->table.find(request.job);
  if (job == nullptr || !is_client_of(world, caller, job->id))
    return caller.link->refuse({Code::kDenied, "the job is not waiting for this supervisor"});
  if (world.kernel.find(caller.pid) == nullptr || !job->is<Starting>()) return caller.link->close();
  world.daemon->engine.send(job->id, event::SupervisorReady{FakeKernel::id_of(caller.pid)});
}

void handle(World& world, const Caller& caller, const protocol::ResumeRequest& request) {
  const auto job = own_job(world, caller, request.job);
  if (!job) return;
  if (job->has_ended()) return send_done(world, caller, *job);
  world.daemon->engine.set_client(job->id, caller.link);
  world.daemon->engine.send(job->id, event::SupervisorBack{request.started});
}

void handle(World& world, const Caller& caller, const protocol::WithdrawRequest& request) {
  for (const auto& [id, job] : world.daemon->table.with_clients()) {
    if (!is_client_of(world, caller, id)) continue;
    world.daemon->engine.set_client(id, nullptr);
    return world.daemon->engine.send(id, event::Withdrawn{request.reason});
  }
}

void handle(World& world, const Caller& caller, const protocol::UnstoredStop& request) {
  if (own_job(world, caller, request.job))
    world.daemon->engine.send(request.job, event::StopRestored{request.outcome, request.reason});
}

void handle(World& world, const Caller& caller, const protocol::FinishRequest& request) {
  const auto job = own_job(world, caller, request.job);
  if (!job) return;
  daemon::JobEngine& engine = world.daemon->engine;
  const event::CommandExited exit{request.exit_code, "", request.tree_empty, request.at};
  if (job->has_ended()) return send_done(world, caller, engine.amend(*job, exit));
  engine.set_client(job->id, caller.link);
  engine.send(job->id, exit);
}

}  // namespace gl::simulation
