// Filler: preemptible jobs, which use whatever idles until a booking or a waiter needs it.

#include <algorithm>

#include "sched/gpu_choice.h"
#include "sched/pass.h"

namespace gl {

/// Preempts filler early enough for the waiter to have the claim's GPUs on time. If it does, it
/// narrows the claim to those that it has cleared. Returns when they are free.
Duration Scheduler::Pass::clear_ahead(JobId waiter, const Need& need, Timeline::Claim& claim) {
  /// For the timer to fire, and the driver to let go.
  constexpr Duration kLead = std::chrono::seconds(1);
  if (filler_.empty() && scheduler_.filler_queue_.size() == 0) return claim.from;
  if (const Duration begin = claim.from - policy_.preempt_grace - kLead; begin > now_) {
    review_by(begin);
    return claim.from;
  }
  const auto way = filler_.make_way(0, timeline_, [&](const Filler::Way& one) {
    return (one.gpus & claim.gpus).count() >= need.count;
  });
  if (!way) return claim.from;
  if (claim.spare > 0)
    claim.gpus = set_of(timeline_.choose(need.on(claim.gpus & way->gpus), claim.from));
  claim.spare = 0;
  cleared_ |= claim.gpus;
  for (const JobId id : filler_.leaving_from(*way, claim.gpus)) {
    if (filler_.preempt(id)) decisions_.preemptions.push_back({id, waiter});
  }
  return std::max(claim.from, way->by);
}

void Scheduler::Pass::move_to_free_gpus(std::vector<Start>& delayed) {
  for (Start& start : delayed) {
    const auto is_it = [&start](const auto& one) { return one.id == start.id; };
    Need need = scheduler_.find(start.id)->need().gpus_alone();
    need.gpus &= Filler(pool_, now_, policy_.preempt_grace).clear_for(need.share, timeline_);
    if (std::none_of(decisions_.delayed.begin(), decisions_.delayed.end(), is_it) ||
        std::any_of(bookings_.begin(), bookings_.end(), is_it) ||
        (need.share > 0 && policy_.stagger) || !timeline_.fits(need, now_))
      continue;
    start.gpus = timeline_.choose(need, now_);
    timeline_.place(need, start.gpus, now_);
  }
}

HostAmount Scheduler::Pass::host_for_filler() const {
  return timeline_.host_for(1).free_now() - filler_.host();
}

void Scheduler::Pass::start_filler() {
  while (scheduler_.filler_queue_.size() > 0 && !pool_.is_closed) {
    const HostAmount host = host_for_filler();
    GpuSet offered = ~cleared_;
    GpuSet staggering;
    for (size_t i = 0; i < pool_.gpus.size(); ++i) {
      const Duration from = staggered({i});
      if (from <= now_) continue;
      staggering[i] = true;
      review_by(from);
    }
    // Filler gets nothing that a delayed start is waiting to have.
    for (const DelayedStart& start : decisions_.delayed) offered &= ~set_of(start.gpus);
    const GpuSet empty = timeline_.open_for({offered}) & filler_.clear_for(0, timeline_);
    // Spares the work below for each kind of sharing job while the machine is full.
    const bool can_share =
        (timeline_.open_for({offered & ~staggering, 0, 1}) & filler_.clear_for(1, timeline_)).any();
    const auto open_for = [&](const Kind& kind, Bytes share) {
      if (share == 0) return kind.gpus & empty;
      if (!can_share) return GpuSet();
      return timeline_.open_for({kind.gpus & offered & ~staggering, 0, share}) &
             filler_.clear_for(share, timeline_);
    };
    const WaitQueue::Filter fits = [&](const Kind& kind, Bytes share, Duration /*length*/) {
      return !is_paused(kind) && host.covers(kind.host) &&
             open_for(kind, share).count() >= kind.count;
    };
    const WaitQueue::Candidates candidates = scheduler_.filler_queue_.survey(fits);
    if (candidates.rare.empty()) return;
    const Entry* entry =
        filler_ordering_.first([&](UserId uid) { return candidates.has(uid) ? fits : nullptr; },
                               [this](JobId id) { return is_skipped(id); });
    if (entry == nullptr) return;

    const Bytes share = entry->request->booking();
    std::vector<Bytes> room;
    for (size_t i = 0; i < pool_.gpus.size(); ++i) room.push_back(timeline_.room(i));
    const std::vector<size_t> gpus =
        choose_gpus({pool_.gpus, room, open_for(*entry->kind, share), empty}, entry->kind->count);
    filler_.add(entry->id, set_of(gpus), share, entry->host);
    settled_.insert(entry->id);
    count_holder({.uid = entry->uid,
                  .agent = entry->agent,
                  .gpus = gpus,
                  .share = share,
                  .started = now_,
                  .preemptible = true});
    decisions_.starts.push_back(start_on(*entry, gpus));
  }
}

}  // namespace gl
