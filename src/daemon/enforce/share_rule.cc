#include "daemon/enforce/share_rule.h"

#include "daemon/scheduling/gpu_inventory.h"

namespace gl::daemon {

void ShareRule::find_overruns(const Gpu& gpu, const Jobs& sharers,
                              std::map<JobId, Overrun>& found) const {
  const Bytes capacity = bookable_memory(gpu, parts_.table.find(sharers.front()->parent));
  Bytes claimed = 0;
  std::multimap<Bytes, const Job*, std::greater<>> by_excess;
  for (const Job* job : sharers) {
    const Bytes used = parts_.processes.memory_of(*job, gpu);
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

void ShareRule::answer(const Job& job, const Overrun& overrun) {
  Escalation& escalation = parts_.escalation;
  const Escalation::Offence offence{Topic::kOverrun, job.id};
  const std::string fact =
      formatted("it uses {} of GPU {}, and booked {}", format_size(overrun.used), overrun.gpu_index,
                format_size(job.spec->gpus.memory));
  const bool is_new = last_overrun_.insert_or_assign(job.id, parts_.clock.now().steady).second;
  if (!overrun.squeezes) {
    const std::string text =
        fact + "; it will be stopped if that squeezes another job, so raise --memory";
    escalation.forgive(offence);
    return is_new ? escalation.warn(job, Topic::kOverrun, text)
                  : escalation.note(job, Topic::kOverrun, text);
  }
  const Escalation::Stage stage = escalation.advance(offence, parts_.config.share_grace);
  if (stage == Escalation::Stage::kWarn) {
    escalation.warn(
        job, Topic::kOverrun,
        formatted(
            "{}, which squeezes another job; it will be stopped in {} unless it frees the rest",
            fact, format_duration(parts_.config.share_grace)));
  } else if (stage == Escalation::Stage::kStop) {
    escalation.stop(job.id, StopCause::kOverrun,
                    fact + ", which went on squeezing another job; raise --memory");
  }
}

void ShareRule::check() {
  std::map<std::pair<JobId, const Gpu*>, Jobs> sharers_by_gpu;
  for (const auto& [id, job] : parts_.table.leased()) {
    if (!job->spec->gpus.share || job->is_ending()) continue;
    for (const GpuNames& names : job->attempt->gpus) {
      if (const Gpu* gpu = parts_.gpus.find(names.uuid))
        sharers_by_gpu[{job->parent, gpu}].push_back(job);
    }
  }
  std::map<JobId, Overrun> overruns;
  for (const auto& [key, sharers] : sharers_by_gpu) find_overruns(*key.second, sharers, overruns);
  for (const auto& [id, overrun] : overruns) {
    const Job* job = parts_.table.find(id);
    if (job != nullptr && job->has_lease()) answer(*job, overrun);
  }

  for (const auto& [id, seen_at] : last_overrun_) {
    if (!overruns.contains(id)) parts_.escalation.forgive({Topic::kOverrun, id});
  }
  // A job that hovers around its booking is not warned anew each time.
  const Duration long_ago = parts_.clock.now().steady - std::chrono::minutes(10);
  std::erase_if(last_overrun_, [&](const auto& entry) {
    return parts_.table.find(entry.first) == nullptr || entry.second < long_ago;
  });
}

}  // namespace gl::daemon
