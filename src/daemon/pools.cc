#include "daemon/pools.h"

#include <algorithm>

#include "os/process.h"

namespace gl::daemon {

const GpuProcess* Pools::intruder_on(const Gpu& gpu) const {
  for (const GpuProcess& process : gpu.processes) {
    if (!process.compute) continue;
    const auto info = os::inspect_process(process.pid);
    if (!info || !os::is_named(*info, config_.display_servers)) return &process;
  }
  return nullptr;
}

// The driver leaves out processes of other pid namespaces, but not their memory.
Bytes Pools::unlisted_memory_on(const Gpu& gpu) const {
  Bytes unlisted = gpu.memory_used.value_or(0);
  for (const GpuProcess& process : gpu.processes) {
    unlisted -= std::min(unlisted, process.memory.value_or(unlisted));
  }
  return unlisted > config_.unlisted_memory ? unlisted : 0;
}

GpuState Pools::state_of(const Gpu& gpu, bool held, bool nested) const {
  if (gpu.lost) return GpuState::kFailed;
  if (held) return GpuState::kLeased;
  if (monitor_.trouble() || !gpu.fault.empty()) return GpuState::kUnknown;
  // Inside a job, whatever is on the card is that job's own affair.
  if (!nested && (intruder_on(gpu) != nullptr || unlisted_memory_on(gpu) > 0)) {
    return GpuState::kOutside;
  }
  return GpuState::kFree;
}

Pool Pools::pool_of(JobId parent) const {
  std::map<std::string_view, const LiveJob*> holders;
  for (const JobId id : ledger_.running()) {
    const LiveJob& job = ledger_.jobs().at(id);
    if (job.parent != parent) continue;
    for (const GpuNames& gpu : job.gpus) holders[gpu.uuid] = &job;
  }
  const LiveJob* outer = ledger_.find(parent);
  Pool pool;
  for (const Gpu& gpu : monitor_.gpus()) {
    const auto same = [&](const GpuNames& one) { return one.uuid == gpu.names.uuid; };
    if (parent != 0 &&
        (outer == nullptr || std::none_of(outer->gpus.begin(), outer->gpus.end(), same))) {
      continue;
    }
    const LiveJob* holder = holders[gpu.names.uuid];
    pool.cards.push_back({&gpu, state_of(gpu, holder != nullptr, parent != 0)});
    pool.holders.push_back(holder);
  }
  return pool;
}

std::string Pools::card_reason(const Card& card) const {
  const Gpu& gpu = *card.gpu;
  if (!gpu.fault.empty()) return gpu.fault;
  if (card.state == GpuState::kUnknown) return "its readings are stale";
  if (card.state != GpuState::kOutside) return "";
  const GpuProcess* process = intruder_on(gpu);
  if (process == nullptr) {
    return format_size(unlisted_memory_on(gpu)) + " held by no process that the driver lists";
  }
  const auto info = os::inspect_process(process->pid);
  const auto uid = os::user_of(process->pid);
  if (!info || !uid) return formatted("pid {}, ended or not visible", process->pid);
  return formatted("pid {} ({}) of {}", process->pid, info->name, users_.name(*uid));
}

std::string Pools::wait_reason(const LiveJob& job, const Pool& pool) const {
  const Verdict verdict = job.decision.verdict;
  if (verdict == Verdict::kSuspended && !job.attended())
    return "starts are paused; 'gpuq status' says why";
  if (verdict == Verdict::kSuspended) return "it is suspended, and is skipped until it continues";
  if (const auto& trouble = monitor_.trouble()) {
    return formatted("GPU readings are stale ({})", trouble->message);
  }
  if (verdict == Verdict::kStart) return "it is about to start";
  if (verdict == Verdict::kBehind) {
    const LiveJob* ahead = ledger_.find(job.decision.behind);
    return formatted("the free GPUs are kept for job {}{}, which came first", job.decision.behind,
                     ahead != nullptr ? formatted(" ({})", users_.name(ahead->uid)) : "");
  }

  std::map<JobId, std::vector<int>> held;
  Strings parts;
  for (size_t i = 0; i < pool.cards.size(); ++i) {
    const Card& card = pool.cards[i];
    if (!job.request.accepts(*card.gpu) || card.state == GpuState::kFree) continue;
    if (card.state == GpuState::kLeased) {
      held[pool.holders[i]->id].push_back(card.gpu->names.index);
    } else {
      parts.push_back(
          formatted("GPU {} is {}: {}", card.gpu->names.index,
                    card.state == GpuState::kOutside ? "in outside use" : "out of service",
                    card_reason(card)));
    }
  }
  if (!held.empty()) {
    parts.insert(parts.begin(), join(held, ", ", [this](const auto& holder) {
                   return formatted("job {} ({}) holds GPU {}", holder.first,
                                    users_.name(ledger_.find(holder.first)->uid),
                                    comma_list(holder.second));
                 }));
  }
  return parts.empty() ? "the driver no longer lists the GPUs that it needs" : join(parts, "; ");
}

}  // namespace gl::daemon
