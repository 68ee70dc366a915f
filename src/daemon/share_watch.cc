#include "daemon/share_watch.h"

#include "os/clock.h"

namespace gl::daemon {

void ShareWatch::find_overruns(const Gpu& gpu, const std::vector<LiveJob*>& sharers,
                               std::map<JobId, Overrun>& found) const {
  const LiveJob* outer = parts_.ledger.find(sharers.front()->parent);
  const Bytes capacity = outer != nullptr && outer->spec->gpus.share ? outer->spec->gpus.memory
                                                                     : gpu.memory_total.value_or(0);
  Bytes claimed = 0;
  std::multimap<Bytes, const LiveJob*, std::greater<>> by_excess;
  for (const LiveJob* job : sharers) {
    const Bytes used = parts_.tenants.memory_of(*job, gpu);
    claimed += std::max(used, job->spec->gpus.memory);
    if (used > job->spec->gpus.memory) by_excess.emplace(used - job->spec->gpus.memory, job);
  }
  // The worst first, and no more of them than it takes for the bookings to fit again.
  for (const auto& [excess, job] : by_excess) {
    const bool squeezes = sharers.size() > 1 && claimed > capacity;
    if (squeezes || !found.contains(job->id))
      found[job->id] = {gpu.names.index, job->spec->gpus.memory + excess, squeezes};
    claimed -= job->spec->gpus.memory + excess;
  }
}

void ShareWatch::answer(LiveJob& job, const Overrun& overrun) {
  const Duration now = os::monotonic_time();
  const std::string fact =
      formatted("it uses {} of GPU {}, and booked {}", format_size(overrun.used), overrun.gpu_index,
                format_size(job.spec->gpus.memory));
  const auto [entry, is_new] = warned_.try_emplace(job.id);
  Record& record = entry->second;
  record.last_seen = now;
  if (!overrun.squeezes) {
    const std::string text =
        fact + "; it will be stopped if that squeezes another job, so raise --memory";
    if (is_new) parts_.notifier.warn(job, text);
    record.squeezing_since.reset();
    job.tracking().complaint = text;
  } else if (!record.squeezing_since) {
    record.squeezing_since = now;
    parts_.notifier.warn(
        job,
        formatted(
            "{}, which squeezes another job; it will be stopped in {} unless it frees the rest",
            fact, format_duration(parts_.config.share_grace)));
  } else if (now - *record.squeezing_since >= parts_.config.share_grace) {
    job.killed = true;  // Another attempt would do the same.
    parts_.lifecycle.stop(job, JobState::kCancelled,
                          fact + ", which went on squeezing another job; raise --memory");
  }
}

void ShareWatch::check() {
  std::map<std::pair<JobId, const Gpu*>, std::vector<LiveJob*>> cards;
  for (const JobId id : parts_.ledger.running()) {
    LiveJob& job = parts_.ledger.jobs().at(id);
    if (!job.spec->gpus.share || job.phase >= Phase::kStopping) continue;
    for (const GpuNames& held : job.gpus) {
      if (const Gpu* gpu = parts_.monitor.find(held.uuid)) cards[{job.parent, gpu}].push_back(&job);
    }
  }
  std::map<JobId, Overrun> overruns;
  for (const auto& [card, sharers] : cards) find_overruns(*card.second, sharers, overruns);
  for (const auto& [id, overrun] : overruns) {
    if (LiveJob* job = parts_.ledger.find(id)) answer(*job, overrun);
  }

  // One that hovers around its booking is not warned anew each time.
  constexpr Duration kMemory = std::chrono::minutes(10);
  for (auto& [id, record] : warned_) {
    if (overruns.contains(id)) continue;
    record.squeezing_since.reset();
    if (LiveJob* job = parts_.ledger.find(id)) job->tracking().complaint.clear();
  }
  std::erase_if(warned_, [&](const auto& entry) {
    const LiveJob* job = parts_.ledger.find(entry.first);
    return job == nullptr || os::monotonic_time() - entry.second.last_seen > kMemory;
  });
}

}  // namespace gl::daemon
