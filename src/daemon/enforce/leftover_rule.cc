#include "daemon/enforce/leftover_rule.h"

#include "daemon/jobs/grant.h"

namespace gl::daemon {

void LeftoverRule::on_change(const JobChange& change) {
  if (change.kind == JobChange::kAttemptEnded) records_.erase(change.job.id);
  if (change.kind == JobChange::kProgressed && !parts_.gpus.last_error()) look_at(change.job);
}

void LeftoverRule::check() {
  std::vector<Job> lingering;
  for (const auto& [id, job] : parts_.table.leased()) {
    if (job->is<Lingering>()) lingering.push_back(*job);
  }
  for (const Job& job : lingering) look_at(job);
}

/// Whatever is on its GPUs and is not known to be another job's counts as its work.
bool LeftoverRule::is_at_work(const Job& job, Record& record) const {
  std::erase_if(record.workers, [this](const ProcessId& worker) {
    const auto now = processes_.inspect(worker.pid);
    return !now || now->id != worker;
  });
  /// A job with no GPU is at work if it uses this many thousandths of a processor.
  constexpr int kLeastBusy = 50;
  bool may_be_its =
      job.attempt->gpus.empty() && job.attempt->host_usage.cpu.value_or(kLeastBusy) >= kLeastBusy;
  for (const GpuNames& names : job.attempt->gpus) {
    const Gpu* gpu = parts_.gpus.find(names.uuid);
    if (gpu == nullptr) continue;
    may_be_its = may_be_its || gpu->unlisted_memory() > parts_.config.unlisted_memory;
    for (const GpuProcess& listed : gpu->processes) {
      const GpuProcesses::Sighting& seen = parts_.processes.sighting(listed.pid);
      may_be_its = may_be_its || (seen.job == 0 && listed.blocks);
      if (seen.process && parts_.processes.belongs_to(listed.pid, job) &&
          std::count(record.workers.begin(), record.workers.end(), seen.process->id) == 0)
        record.workers.push_back(seen.process->id);
    }
  }
  return may_be_its || !record.workers.empty() || !parts_.table.inner_jobs(job.id).empty();
}

void LeftoverRule::look_at(const Job& job) {
  const auto* lingering = std::get_if<Lingering>(&job.status);
  if (lingering == nullptr || !job.rules().is_launched) return;
  const JobId id = job.id;
  const Duration now = parts_.clock.now().steady;
  Record& record = records_.try_emplace(id, Record{now}).first->second;
  const bool is_idle = !is_at_work(job, record);
  if (!is_idle) record.idle_since = now;
  const Duration idle = now - record.idle_since;
  const Duration most = leftover_time(job, parts_.config).value_or(kNever);
  if (is_idle != lingering->is_idle) engine_.send(id, event::LeftoversSeen{is_idle});
  if (idle < most) return;
  const std::string reason =
      formatted("they {} for {}", job.attempt->gpus.empty() ? "were idle" : "used no GPU",
                format_duration(most));
  engine_.warn_client(id, "the leftover processes are being stopped, as " + reason);
  engine_.stop(id, StopCause::kFinished, reason);
}

}  // namespace gl::daemon
