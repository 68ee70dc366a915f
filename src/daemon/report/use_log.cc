#include "daemon/report/use_log.h"

#include "daemon/report/job_view.h"
#include "store/history.h"

namespace gl::daemon {
namespace {

UseSeries blank_series(Duration from, const std::vector<GpuNames>& gpus) {
  UseSeries series{.from = from};
  for (const GpuNames& gpu : gpus) series.gpus.push_back({gpu.index});
  return series;
}

}  // namespace

void UseLog::load() {
  saved_at_ = parts_.clock.now().steady;
  std::vector<JobId> running;
  for (const auto& [id, job] : parts_.table.leased()) running.push_back(id);
  // A series that cannot be read begins anew, and does not keep the daemon from starting.
  auto stored = store::read_use_series_of(parts_.database, running);
  if (!stored) return;
  for (auto& [id, series] : *stored) {
    // The series may be that of an earlier attempt.
    const Attempt& attempt = *parts_.table.at(id).attempt;
    if (series.from == attempt.started_at && series.gpus.size() == attempt.gpus.size())
      recorders_.try_emplace(id, std::move(series));
  }
}

void UseLog::sample() {
  const Duration now = parts_.clock.now().steady;
  for (const auto& [id, job] : parts_.table.leased()) {
    const Attempt& attempt = *job->attempt;
    if (attempt.gpus.empty() || !attempt.started_at || !attempt.started_steady) continue;
    std::vector<UseRecorder::Sample> samples;
    for (const GpuNames& names : attempt.gpus) {
      UseRecorder::Sample& sample = samples.emplace_back();
      if (const Gpu* gpu = parts_.gpus.find(names.uuid))
        sample = {gpu->utilization, in_mib(parts_.processes.memory_used_by(*job, *gpu))};
    }
    auto recorder = recorders_.find(id);
    if (recorder == recorders_.end())
      recorder = recorders_.try_emplace(id, blank_series(*attempt.started_at, attempt.gpus)).first;
    recorder->second.add(now - *attempt.started_steady, samples);
  }
  if (now - saved_at_ >= std::chrono::minutes(1)) save();
}

void UseLog::on_change(const JobChange& change) {
  if (change.kind != JobChange::kAttemptEnded) return;
  const auto ended = recorders_.extract(change.job.id);
  // One point is no more than the job's own mean and peak.
  if (ended && ended.mapped().series().points() > 1)
    parts_.journal.put(change.job.id, ended.mapped().series());
}

void UseLog::save() {
  saved_at_ = parts_.clock.now().steady;
  for (const auto& [id, recorder] : recorders_) parts_.journal.put(id, recorder.series());
}

const UseSeries* UseLog::find(JobId id) const {
  const auto found = recorders_.find(id);
  return found == recorders_.end() ? nullptr : &found->second.series();
}

}  // namespace gl::daemon
