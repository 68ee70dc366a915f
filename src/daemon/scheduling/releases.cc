#include "daemon/scheduling/releases.h"

namespace gl::daemon {
namespace {

using namespace std::chrono_literals;

/// For memory that would block the GPU. After this it counts as outside use, and the job ends.
constexpr Duration kLongPatience = 60s;
/// For less memory than that, which may well be someone else's.
constexpr Duration kShortPatience = 3s;
/// Less than any CUDA context takes.
constexpr Bytes kTolerance = 128 * kMiB;

}  // namespace

void Releases::on_change(const JobChange& change) {
  const JobId id = change.job.id;
  if (change.kind == JobChange::kEnqueued && change.job.is<Arriving>() && !releases_.empty())
    clock_.post([this] { hurry(); });
  if (change.kind == JobChange::kReportedEmpty && table_.has_queued()) look_ahead(change.job);
  if (change.kind != JobChange::kReleasing) return;
  releases_.try_emplace(id, clock_).first->second.reading =
      early_.job == id ? early_.reading : gpus_.next_reading();
  // With nobody waiting, the driver is asked a moment later, or along with the next request.
  if (table_.has_queued() || gpus_.is_offline()) return advance(id);
  look_again(id, 10ms);
}

/// Asks the driver while the supervisor's report is being checked, so that the next job starts
/// sooner.
void Releases::look_ahead(const Job& job) {
  early_ = {job.id, gpus_.next_reading()};
  if (const Gpu* gpu = job.attempt->gpus.empty() ? nullptr : gpus_.find(job.attempt->gpus[0].uuid))
    gpus_.check(*gpu, early_.reading, {});
  // If the job is not releasing by then, it had processes after the reading began.
  clock_.post([this] { early_ = {}; });
}

void Releases::look_again(JobId id, Duration delay) {
  releases_.at(id).next_look.after(delay, [this, id] {
    releases_.at(id).reading = gpus_.next_reading();
    advance(id);
  });
}

void Releases::hurry() {
  for (auto& [id, release] : releases_) {
    if (!release.next_look.is_set()) continue;
    release.next_look.cancel();
    release.reading = gpus_.next_reading();
  }
  advance();
}

void Releases::advance() {
  // The end of one job may begin or finish the release of another.
  for (auto next = releases_.begin(); next != releases_.end();) {
    const JobId id = next->first;
    advance(id);
    next = releases_.upper_bound(id);
  }
}

void Releases::advance(JobId id) {
  if (!is_clear(table_.at(id), releases_.at(id))) return;
  releases_.erase(id);
  engine_.send(id, event::DriverClear{});
}

bool Releases::is_clear(const Job& job, Release& release) {
  // With no readings no GPU is granted anyway, and the first one will show what is left.
  if (gpus_.is_offline()) return true;
  if (gpus_.gpus().empty()) return false;
  const Duration age = clock_.now().steady - release.since;
  for (const GpuNames& names : job.attempt->gpus) {
    const Gpu* gpu = gpus_.find(names.uuid);
    if (gpu == nullptr || release.cleared.contains(names.uuid)) continue;
    if (!gpus_.check(*gpu, release.reading, {})) {
      release.next_look.cancel();
      return false;
    }
    if (age < patience_with(job, *gpu)) {
      if (!release.next_look.is_set())
        look_again(job.id, std::clamp<Duration>(age / 4, 1ms, 250ms));
      return false;
    }
    release.cleared.insert(names.uuid);
  }
  return true;
}

/// How long the job waits for what the driver shows; not at all if none of it can be the job's.
Duration Releases::patience_with(const Job& job, const Gpu& gpu) const {
  Jobs others = table_.leases_on(gpu, job.parent);
  std::erase(others, &job);
  const bool alone = job.parent == 0 && others.empty();
  for (const GpuProcess& process : gpu.processes) {
    if (!processes_.is_visible(process.pid) &&
        ((alone && process.blocks) || processes_.belongs_to(process.pid, job)))
      return kLongPatience;
  }
  const Bytes hidden = processes_.hidden_memory(gpu);
  const Bytes explained =
      processes_.hidden_before({&job}, gpu) + processes_.unseen_bookings(others, gpu);
  if (hidden <= explained + kTolerance) return 0ms;
  return job.parent == 0 && hidden > explained + config_.unlisted_memory ? kLongPatience
                                                                         : kShortPatience;
}

bool Releases::any_younger_than(Duration age) const {
  return std::any_of(releases_.begin(), releases_.end(), [&](const auto& entry) {
    return clock_.now().steady - entry.second.since < age;
  });
}

}  // namespace gl::daemon
