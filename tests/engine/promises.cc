#include "promises.h"

namespace gl::simulation {
namespace {

template <typename... Args>
void require(bool holds, fmt::format_string<const Args&...> otherwise, const Args&... args) {
  if (!holds) throw BrokenPromise(format_erased(otherwise, fmt::make_format_args(args...)));
}

bool is_on(const Process& process, int gpu) {
  return std::find(process.gpus.begin(), process.gpus.end(), gpu) != process.gpus.end();
}

}  // namespace

void Promises::on_daemon_start() {
  empty_since_.clear();
  has_changed_ = true;
  check_acknowledged_are_known();
}

void Promises::on_change(const JobChange& change) {
  if (world_.timeline.daemon_is_dead()) return;
  const Job& job = change.job;
  has_changed_ = true;
  if (change.kind == JobChange::kAdded) asked_at_[job.id] = world_.timeline.elapsed();
  if (change.kind == JobChange::kGranted) check_grant(job);
  require(!job.attempt->preempted || job.spec->preemptible,
          "job {} is no filler, but was preempted", job.id);
  require(change.kind != JobChange::kEnded || !job.attempt->preempted,
          "job {} was preempted, and not queued again", job.id);
  for (int i = 1; change.kind == JobChange::kEnded && i <= job.sweep->tasks; ++i) {
    const auto state = world_.daemon->journal.state_of(job.id + i);
    require(state && *state >= JobState::kSucceeded, "sweep {} ended before its task {}", job.id,
            job.id + i);
    require(job.state() != JobState::kSucceeded || state == JobState::kSucceeded,
            "sweep {} succeeded, but its task {} did not", job.id, job.id + i);
  }
  if (change.kind == JobChange::kEnded && job.state() == JobState::kSucceeded &&
      job.rules().has_command)
    require(succeeded_.contains(job.id), "job {} succeeded, but its command did not", job.id);
}

void Promises::check_after_event() {
  check_gpus_in_use_are_leased();
  check_leases_end();
  // These depend on nothing but the jobs and the readings.
  if (!std::exchange(has_changed_, false)) return;
  check_leases_are_apart();
  check_host_is_not_overbooked();
  check_waits_are_explained();
  check_gpu_time();
}

// ---- A GPU is never free and in use, and unknown is not free

void Promises::check_gpus_in_use_are_leased() const {
  for (const auto& [pid, process] : world_.kernel.all()) {
    if (process.job == 0 || process.gpus.empty()) continue;
    for (JobId id = process.job; id != 0;) {
      const Job* job = world_.daemon->table.find(id);
      require(job != nullptr && job->has_lease() && !job->is<Releasing>(),
              "process {} of job {} is on a GPU, but job {} has no lease", pid, process.job, id);
      for (const int gpu : process.gpus)
        require(job->has_gpu(FakeGpus::uuid_of(gpu)), "job {} is on GPU {} with no lease", id, gpu);
      id = job->parent;
    }
  }
}

void Promises::check_leases_are_apart() const {
  std::map<std::pair<JobId, int>, Bytes> booked;
  for (const auto& [id, job] : world_.daemon->table.leased()) {
    for (const GpuNames& gpu : job->attempt->gpus) {
      Bytes& sum = booked[{job->parent, gpu.index}];
      sum += job->spec->gpus.share ? job->spec->gpus.memory : kGpuMemory;
      require(sum <= kGpuMemory, "GPU {} is given to job {} and to another", gpu.index, id);
    }
  }
}

void Promises::check_host_is_not_overbooked() const {
  const daemon::JobTable& table = world_.daemon->table;
  std::set<std::pair<JobId, int>> taken;
  std::map<JobId, Bytes> ram;
  const auto source = [&](const Job& job, auto resource) {
    const Job* outer = table.find(job.parent);
    while (outer != nullptr && outer->spec->host.*resource == 0) outer = table.find(outer->parent);
    return outer != nullptr ? outer->id : 0;
  };
  for (const auto& [id, job] : table.leased()) {
    // The job around one that only awaits the driver may have ended.
    if (job->spec->host.empty() || job->is<Releasing>()) continue;
    const Cores cores = parse_cores(job->attempt->cores);
    require(std::ssize(cores) == job->spec->host.cpus, "job {} has too few processors", id);
    for (const int core : cores)
      require(taken.emplace(source(*job, &HostAmount::cpus), core).second,
              "processor {} is given to job {} and to another", core, id);
    const JobId outer = source(*job, &HostAmount::ram);
    require(
        (ram[outer] += job->spec->host.ram) <= world_.daemon->host_inventory.capacity(outer).ram,
        "job {} got host memory that is not there", id);
  }
}

void Promises::check_grant(const Job& job) const {
  require(!world_.gpus.last_error() || job.attempt->gpus.empty(),
          "job {} was granted GPUs that could not be read", job.id);
  require(!killed_.contains(job.id) || revived_.contains(job.id),
          "job {} was granted GPUs after it was killed", job.id);
  require(!job.terms.held, "job {} was granted GPUs while it was held", job.id);
  require(std::ssize(job.attempt->gpus) == job.spec->gpus.count, "job {} has too few GPUs", job.id);
  check_conditions(job);
  if (job.parent != 0) {
    const Job* outer = world_.daemon->table.find(job.parent);
    for (const GpuNames& gpu : job.attempt->gpus)
      require(outer != nullptr && outer->has_gpu(gpu.uuid), "job {} got a GPU from outside job {}",
              job.id, job.parent);
    return;
  }
  for (const GpuNames& gpu : job.attempt->gpus) {
    require(!world_.daemon->outages.all().contains(gpu.uuid), "job {} got a drained GPU", job.id);
    if (job.spec->gpus.share) continue;
    require(!world_.gpus.has_unfreed_memory(gpu.index),
            "job {} got GPU {} before the driver had freed it", job.id, gpu.index);
    // Outside use that began after the request may have come too late for the check.
    for (const auto& [pid, process] : world_.kernel.all()) {
      require(
          !is_on(process, gpu.index) || (process.job == 0 && process.since >= asked_at_.at(job.id)),
          "job {} got GPU {}, which process {} is on", job.id, gpu.index, pid);
    }
  }
}

// ---- Nothing acknowledged is lost or run twice

void Promises::on_id_told(const Job& job) {
  const std::string request =
      job.spec->key.empty() ? job.spec->name : formatted("{} {}", job.uid, job.spec->key);
  for (JobId id = job.id; id <= job.id + job.sweep->tasks; ++id)
    require(told_.try_emplace(id, request).first->second == request, "id {} was given twice", id);
}

void Promises::on_submit_acknowledged(const Job& job) {
  on_id_told(job);
  for (JobId id = job.id; id <= job.id + job.sweep->tasks; ++id) acknowledged_.insert(id);
}

void Promises::on_command_start(const Job& job) {
  const int attempt = job.attempt->number;
  require(started_.emplace(job.id, attempt).second, "attempt {} of job {} ran twice", attempt,
          job.id);
  const Carried& carried = job.attempt->carried;
  require(attempt - carried.preemptions - carried.requeues - carried.before_rerun <=
                  job.spec->retries + 1 &&
              carried.requeues <= job.spec->requeue,
          "job {} ran {} times", job.id, attempt);
}

void Promises::check_acknowledged_are_known() const {
  for (const JobId id : acknowledged_) {
    const auto job = world_.daemon->journal.recall(id);
    require(job && job->spec->name == told_.at(id), "job {} was acknowledged, and is lost", id);
  }
}

void Promises::check_conditions(const Job& job) const {
  const daemon::JobSystem& jobs = *world_.daemon;
  for (const JobId id : job.spec->conditions.after) {
    require(jobs.journal.state_of(id) == JobState::kSucceeded,
            "job {} started, but its dependency {} has not succeeded", job.id, id);
  }
  for (const JobId id : job.spec->conditions.after_any)
    require(jobs.table.find(id) == nullptr || revived_.contains(id),
            "job {} started before job {} ended", job.id, id);
  for (const JobId id : job.spec->conditions.after_failure) {
    require(revived_.contains(id) || is_unsuccessful(jobs.journal.state_of(id).value()),
            "job {} started, but job {} has not failed", job.id, id);
  }
  const Job* sweep = jobs.table.find(job.sweep_id);
  if (sweep == nullptr || sweep->spec->plan.max_parallel == 0) return;
  const auto running =
      std::count_if(jobs.table.leased().begin(), jobs.table.leased().end(),
                    [&](const auto& entry) { return entry.second->sweep_id == sweep->id; });
  require(running <= sweep->spec->plan.max_parallel, "sweep {} runs {} tasks", sweep->id, running);
}

// ---- Every wait is explained, and nobody starves

void Promises::check_waits_are_explained() const {
  const daemon::JobSystem& jobs = *world_.daemon;
  if (!world_.is_serving()) return;
  daemon::WaitExplainer explainer = jobs.scheduler.explain(SIZE_MAX);
  for (const auto& [id, job] : jobs.table.all()) {
    if (job.is_queued() && job.parent != 0 && jobs.table.find(job.parent) == nullptr) {
      require(!jobs.slicer.is_idle(), "job {} has outlived its reservation", id);
    } else if (job.is_in_queue()) {
      const WaitEstimate* estimate = explainer.find(id);
      require(estimate != nullptr && !explainer.reason(job, *estimate).empty(),
              "job {} is queued, and the scheduler cannot say why", id);
    } else if (job.is<Blocked>() && jobs.slicer.is_idle()) {
      require(!jobs.gate.obstacle(job).empty(), "job {} is blocked for no reason", id);
    }
  }
}

/// A job that has nothing left to run must not keep others waiting.
void Promises::check_leases_end() {
  constexpr Duration kPatience = 5s;
  const daemon::JobTable& table = world_.daemon->table;
  std::map<JobId, Duration> empty;
  for (const auto& [id, job] : table.leased()) {
    if (job->rules().has_command && !job->is<Starting, Releasing>())
      empty[id] = empty_since_.contains(id) ? empty_since_.at(id) : world_.timeline.elapsed();
  }
  for (const auto& [pid, process] : world_.kernel.all()) {
    const Job* job = table.find(process.job);
    if (job != nullptr && job->attempt->supervisor.pid == pid && !process.has_yet_to_start)
      continue;
    for (; job != nullptr; job = table.find(job->parent)) empty.erase(job->id);
  }
  for (const auto& [id, since] : empty)
    require(world_.timeline.elapsed() - since < kPatience, "job {} keeps GPUs for nothing", id);
  empty_since_ = std::move(empty);
}

/// The fair order would starve someone who is charged for a change to the clock.
void Promises::check_gpu_time() const {
  double charged_ms = 0;
  for (const auto& [account, balance] : world_.daemon->accounts.shares().accounts())
    charged_ms += balance.gpu_ms;
  const int64_t possible_ms = world_.timeline.elapsed().count() * world_.gpus.count();
  require(charged_ms <= static_cast<double>(possible_ms), "{} ms of GPU time are charged, of {}",
          charged_ms, possible_ms);
}

void Promises::check_at_end() {
  const auto& active = world_.daemon->table.all();
  require(active.empty(), "job {} never ended", active.empty() ? 0 : active.begin()->first);
  const auto& alive = world_.kernel.all();
  require(alive.empty(), "process {} never ended", alive.empty() ? 0 : alive.begin()->first);
  check_acknowledged_are_known();
  require(world_.store.contexts()->empty(), "an environment has outlived its jobs");
  for (const auto& [id, attempt] : started_) {
    if (!acknowledged_.contains(id)) continue;
    const auto earlier = world_.store.attempts_of(id)->size();
    require(std::cmp_greater_equal(earlier + 1, attempt), "job {} has lost an earlier attempt", id);
  }
}

}  // namespace gl::simulation
