#include "daemon/report/meter.h"

#include "daemon/scheduling/gpu_inventory.h"
#include "model/facts.h"

namespace gl::daemon {

Result<> Meter::load(store::Store& store) {
  const auto stored = load_facts<MeterReading>(store);
  if (!stored) return pass_on(stored);
  // After a reboot the steady clock begins again, and the stored moment may lie ahead.
  if (!stored->empty())
    counted_until_ = std::min(stored->begin()->second.until, parts_.clock.now().steady);
  return {};
}

Tally& Meter::tally_for(const Job& job, size_t gpu, Duration time_of_day) {
  // An agent that takes a new name for every job would make a row for every job.
  constexpr size_t kMostAgents = 64;
  auto& known = agents_[job.uid];
  if (known.size() < kMostAgents) known.insert(job.spec->agent);
  const int64_t second = std::chrono::floor<std::chrono::seconds>(time_of_day).count();
  return unsaved_[{second - second % kTallySeconds, job.uid,
                   known.contains(job.spec->agent) ? job.spec->agent : "(others)",
                   job.attempt->gpus[gpu].uuid, gpu == 0}];
}

void Meter::accrue(const Job& job, Duration until) {
  // A job that a reboot has ended has no start on this clock, and how long it ran is not known.
  const auto started = job.attempt->started_steady;
  if (job.parent != 0 || !started) return;
  const Moment now = parts_.clock.now();
  const Duration from = std::max(*started, counted_until_) + (now.wall - now.steady);
  const Duration to = until + (now.wall - now.steady);
  for (size_t i = 0; i < job.attempt->gpus.size(); ++i) {
    const Gpu* gpu = parts_.gpus.find(job.attempt->gpus[i].uuid);
    const Weight weight = weight_on(job, gpu);
    const int busy =
        gpu == nullptr ? 0 : gpu->utilization.value_or(gpu->processes.empty() ? 0 : 100);
    // After a time with no daemon or no readings, this spans many periods.
    const Duration period = std::chrono::seconds(kTallySeconds);
    for (Duration begin = from, end{}; begin < to; begin = end) {
      end = std::min(to, begin - begin % period + period);
      const int64_t held = (end - begin).count() * weight / kWholeGpu;
      Tally& tally = tally_for(job, i, begin);
      tally.held_ms += held;
      tally.busy_ms += held * busy / 100;
    }
  }
}

void Meter::count() {
  const Duration now = parts_.clock.now().steady;
  for (const auto& [id, job] : parts_.table.leased()) accrue(*job, now);
  counted_until_ = now;
}

void Meter::on_change(const JobChange& change) {
  const Job& job = change.job;
  const Attempt& attempt = *job.attempt;
  if (change.kind != JobChange::kAttemptEnded || job.parent != 0 || !attempt.started_at ||
      attempt.sequel == Sequel::kRequeue)
    return;
  const auto& [state, ended] = std::get<Ended>(job.status);
  accrue(job, ended.steady);
  const Duration waiting_since =
      std::max(job.submitted_at, job.spec->conditions.begin_at.value_or(Duration()));
  const Duration waited = std::max(*attempt.started_at - waiting_since, Duration());
  for (size_t gpu = 0; gpu < attempt.gpus.size(); ++gpu) {
    Tally& tally = tally_for(job, gpu, ended.wall);
    ++tally.jobs;
    if (state != JobState::kSucceeded && state != JobState::kCancelled) ++tally.failures;
    if (attempt.number == 1) tally.wait_ms += waited.count();
  }
}

void Meter::measure_jobs(bool is_sample) {
  std::vector<std::pair<JobId, Usage>> changes;
  for (const auto& [id, job] : parts_.table.leased()) {
    if (job->is<Releasing>()) continue;
    Usage usage = job->attempt->usage;
    for (const GpuNames& names : job->attempt->gpus) {
      const Gpu* gpu = parts_.gpus.find(names.uuid);
      if (gpu == nullptr) continue;
      usage.peak_memory = std::max(usage.peak_memory, parts_.processes.memory_used_by(*job, *gpu));
      if (!is_sample || !gpu->utilization) continue;
      usage.utilization_sum += *gpu->utilization;
      ++usage.samples;
    }
    if (usage != job->attempt->usage) changes.emplace_back(id, usage);
  }
  for (const auto& [id, usage] : changes) parts_.engine.send(id, event::Measured{usage});
}

void Meter::save() {
  saved_at_ = parts_.clock.now().steady;
  if (unsaved_.empty()) return;
  for (const auto& [key, more] : std::exchange(unsaved_, {})) parts_.journal.add_tally(key, more);
  parts_.journal.put_fact(MeterReading::kSubject, MeterReading{counted_until_});
}

void Meter::save_if_due() {
  const Duration now = parts_.clock.now().steady;
  if (now - saved_at_ >= std::chrono::seconds(10)) save();
  if (now - agents_since_ < std::chrono::hours(24)) return;
  agents_.clear();
  agents_since_ = now;
}

}  // namespace gl::daemon
