#include "daemon/releases.h"

#include "os/clock.h"
#include "os/process.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// For memory that would block the GPU. After this it counts as outside use, and the job ends.
constexpr Duration kLongPatience = 60s;
/// For less, which may well be someone else's.
constexpr Duration kShortPatience = 3s;
/// Less than any CUDA context takes.
constexpr Bytes kTolerance = 128 * kMiB;

Duration age_of(const LiveJob& job) { return os::monotonic_time() - job.tracking().phase_began; }

}  // namespace

void Releases::note_start(LiveJob& job) {
  for (const GpuNames& names : job.gpus) {
    const Gpu* gpu = monitor_.find(names.uuid);
    if (gpu == nullptr) continue;
    // On a shared GPU, what has come since the first job may be the other jobs'.
    const std::vector<LiveJob*> holders = tenants_.holders_of(*gpu, job.parent);
    const Bytes hidden =
        holders.size() > 1 ? Tenants::hidden_before(holders, *gpu) : tenants_.hidden_memory(*gpu);
    if (hidden > 0) job.tracking().hidden_at_start[names.uuid] = hidden;
  }
}

void Releases::look_ahead(LiveJob& job) {
  job.reading = monitor_.next_reading();
  if (const Gpu* gpu = job.gpus.empty() ? nullptr : monitor_.find(job.gpus.front().uuid))
    monitor_.check(*gpu, job.reading);
}

void Releases::add(LiveJob& job, bool urgent) {
  jobs_.insert(job.id);
  if (!job.tree_known_empty || job.reading == 0) job.reading = monitor_.next_reading();
  if (urgent || monitor_.is_offline()) return advance(job);
  ask_again(job, 10ms);
}

void Releases::ask_again(const LiveJob& job, Duration delay) {
  job.tracking().recheck.after(delay, [this, handle = job.handle()] {
    LiveJob* still = ledger_.find(handle);
    if (still == nullptr) return;
    still->reading = monitor_.next_reading();
    advance(*still);
  });
}

void Releases::hurry() {
  for (const JobId id : jobs_) {
    LiveJob& job = ledger_.jobs().at(id);
    if (!job.tracking().recheck.is_set()) continue;  // The driver is being asked already.
    job.tracking().recheck.cancel();
    job.reading = monitor_.next_reading();
  }
  advance();
}

void Releases::advance() {
  for (const JobId id : std::set(jobs_)) {
    if (jobs_.contains(id)) advance(ledger_.jobs().at(id));
  }
}

void Releases::advance(LiveJob& job) {
  // With no readings no GPU is granted anyway, and the first one will show what is left.
  if (monitor_.is_offline()) return on_released_(job);
  if (monitor_.gpus().empty()) return;
  std::set<std::string>& cleared = job.tracking().cleared;
  for (const GpuNames& names : job.gpus) {
    if (cleared.contains(names.uuid)) continue;
    const Gpu* gpu = monitor_.find(names.uuid);
    if (gpu != nullptr && !monitor_.check(*gpu, job.reading))
      return job.tracking().recheck.cancel();
    if (gpu != nullptr && age_of(job) < patience_with(job, *gpu)) {
      if (job.tracking().recheck.is_set()) return;
      return ask_again(job, std::clamp<Duration>(age_of(job) / 4, 1ms, 250ms));
    }
    cleared.insert(names.uuid);
  }
  on_released_(job);
}

/// How long the job waits for what the driver shows; not at all if none of it can be the job's.
Duration Releases::patience_with(LiveJob& job, const Gpu& gpu) const {
  std::vector<LiveJob*> others = tenants_.holders_of(gpu, job.parent);
  std::erase(others, &job);
  const bool alone = job.parent == 0 && others.empty();
  for (const GpuProcess& process : gpu.processes) {
    if (!os::inspect_process(process.pid) &&
        ((alone && process.blocks) || tenants_.belongs_to(process.pid, job)))
      return kLongPatience;
  }
  const Bytes hidden = tenants_.hidden_memory(gpu);
  const Bytes explained =
      Tenants::hidden_before({&job}, gpu) + tenants_.unseen_bookings(others, gpu);
  if (hidden <= explained + kTolerance) return 0ms;
  return job.parent == 0 && hidden > explained + config_.unlisted_memory ? kLongPatience
                                                                         : kShortPatience;
}

bool Releases::any_younger_than(Duration age) const {
  return std::any_of(jobs_.begin(), jobs_.end(),
                     [&](JobId id) { return age_of(ledger_.jobs().at(id)) < age; });
}

}  // namespace gl::daemon
