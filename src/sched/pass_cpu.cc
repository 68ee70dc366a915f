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
  const Entry* front = self_.cpu_queue_.find(memory_.cpu_front);
  if (front != nullptr && !is_skipped(front->id) && is_worth_keeping_host_for(*front->kind))
    take_cpu_turn(*front);
}

void Scheduler::Pass::serve_cpu_queue() {
  if (self_.cpu_queue_.size() == 0 || pool_.is_closed) return;
  const auto& claims = timeline_.claims();
  const bool do_gpus_idle = std::any_of(claims.begin(), claims.end(), [](const auto& claim) {
    return claim.gpus.any() && !claim.host.empty() && !claim.awaits_gpus;
  });
  Cutoffs misfits;
  const WaitQueue::Filter is_next = [&](const Kind& kind, Bytes /*share*/, Duration length) {
    if (first_without_gpus_ == nullptr && kind.waits) return is_worth_keeping_host_for(kind);
    const auto cutoff = misfits.find(&kind);
    return !is_paused(kind) && (cutoff == misfits.end() || length < cutoff->second) &&
           timeline_.has_host_for({.length = length, .host = kind.host}, now_);
  };
  const WaitQueue::Skipped skipped = [this](JobId id) {
    return is_skipped(id) || (first_without_gpus_ != nullptr && first_without_gpus_->id == id);
  };
  while (const Entry* next = cpu_ordering_.first([&](UserId) { return is_next; }, skipped)) {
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

}  // namespace gl
