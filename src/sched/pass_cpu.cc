// The jobs that need no GPU. They have a queue of their own, so they wait only for processors and
// host memory. Idle GPUs cost more than idle processors, so just one of them at a time goes before
// the jobs with GPUs: the one whose turn came while none of those was waiting for the host.

#include <algorithm>

#include "sched/pass.h"

namespace gl {

bool Scheduler::Pass::is_worth_keeping_host_for(const Kind& kind) const {
  return !pool_.is_closed && !is_paused(kind) && pool_.host.covers(kind.host) &&
         !is_outlasted(kind, 0);
}

/// Starts it, or keeps its part of the host for it.
void Scheduler::Pass::take_cpu_turn(const Entry& entry) {
  const Need need = entry.need();
  if (try_start(entry, need)) return;
  Timeline::Claim kept{
      .waiter = entry.id, .from = timeline_.earliest(need, now_), .host = need.host};
  // It would fit but for the wait for filler.
  if (kept.from == now_) kept.from = timeline_.earliest(need, now_ + longest_delay());
  if (kept.from == kNever) kept.from = end_of_earmark(entry);
  kept.to = std::min(kept.from + need.length, kNever);
  timeline_.keep(kept);
  first_without_gpus_ = &entry;
}

void Scheduler::Pass::serve_cpu_front() {
  // A job that was to start may still await the driver, and must not be passed meanwhile.
  if (const JobId id = std::exchange(memory_.starting_on_host, 0);
      scheduler_.queue_.find(id) != nullptr)
    return;
  const Entry* front = scheduler_.cpu_queue_.find(memory_.cpu_front);
  if (front != nullptr && !is_skipped(front->id) && is_worth_keeping_host_for(*front->kind))
    take_cpu_turn(*front);
}

void Scheduler::Pass::serve_cpu_queue() {
  if (scheduler_.cpu_queue_.size() == 0 || pool_.is_closed) return;
  const bool do_gpus_idle =
      std::any_of(timeline_.claims().begin(), timeline_.claims().end(),
                  [](const auto& claim) { return claim.gpus.any() && claim.awaits_host(); });
  Cutoffs misfits;
  const auto is_next = [&](const Kind& kind, Bytes /*share*/, Duration length) {
    if (first_without_gpus_ == nullptr && kind.waits) return is_worth_keeping_host_for(kind);
    return !is_paused(kind) && !is_cut_off(misfits, kind, length) &&
           timeline_.has_host_for({.length = length, .host = kind.host}, now_);
  };
  const WaitQueue::Skipped skipped = [this](JobId id) {
    return is_skipped(id) || (first_without_gpus_ != nullptr && first_without_gpus_->id == id);
  };
  while (const Entry* next =
             cpu_ordering_.first([&](UserId) { return WaitQueue::Filter(is_next); }, skipped)) {
    if (first_without_gpus_ == nullptr && next->waits) {
      take_cpu_turn(*next);
    } else if (!try_start(*next, next->need())) {
      misfits[next->kind] = next->length;
    }
  }
  if (first_without_gpus_ != nullptr &&
      (!do_gpus_idle || now_ - first_without_gpus_->since >= policy_.keep_after))
    memory_.cpu_front = first_without_gpus_->id;
}

/// Filler in other queues is no part of `Filler`, as it is on none of this pool's GPUs.
void Scheduler::Pass::preempt_neighbours(const Timeline::Claim& claim) {
  HostAmount free = timeline_.host_for(0).free_now();
  std::vector<const Lease*> filler;
  for (const Lease& neighbour : pool_.neighbours) {
    if (neighbour.preemptible) filler.push_back(&neighbour);
  }
  std::sort(filler.begin(), filler.end(), [](const Lease* a, const Lease* b) {
    return std::pair(a->is_ending, a->started) > std::pair(b->is_ending, b->started);
  });
  std::vector<Preemption> needed;
  for (const Lease* lease : filler) {
    if (!lease->host.meets(claim.host - free)) continue;
    free = free + lease->host;
    if (!lease->is_ending) needed.push_back({lease->id, claim.waiter});
  }
  if (free.covers(claim.host))
    decisions_.preemptions.insert(decisions_.preemptions.end(), needed.begin(), needed.end());
}

}  // namespace gl
