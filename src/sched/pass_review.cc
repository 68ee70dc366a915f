// Why each waiter waits after a pass, and until when.

#include <algorithm>

#include "sched/forecast.h"
#include "sched/pass.h"

namespace gl {

/// For a job that has enough GPUs open to it. Returns whether something later is in its way.
bool Scheduler::Pass::find_blocker(const Need& need, WaitEstimate& estimate) const {
  const GpuSet free = timeline_.free_for(need, now_);
  const auto blame = [&](const Timeline::Claim& claim, Verdict verdict) {
    std::tie(estimate.verdict, estimate.blocker, estimate.blocked_from, estimate.is_trial) =
        std::tuple(verdict, claim.waiter, claim.from, trials_.contains(claim.waiter));
    return true;
  };
  const auto meets = [&](const Timeline::Claim& claim, const GpuSet& gpus) {
    return claim.waiter != estimate.id && claim.from < now_ + need.length &&
           (claim.gpus & gpus).any();
  };
  // The one that limits it is the first to leave too few of the open GPUs.
  std::multimap<Duration, std::pair<Timeline::Claim, Verdict>> later;
  for (const Booking& booking : bookings_)
    later.insert(
        {booking.from, {{booking.id, booking.gpus, 0, 0, booking.from}, Verdict::kBooked}});
  for (const Timeline::Claim& claim : after_bookings_)
    later.insert({claim.from, {claim, Verdict::kBehind}});
  GpuSet left = timeline_.open_for(need);
  for (const auto& [from, one] : later) {
    if (meets(one.first, left) && (left &= free | ~one.first.gpus).count() < need.count)
      return blame(one.first, one.second);
  }
  const auto& claims = timeline_.claims();
  const auto claim =
      std::find_if(claims.begin(), claims.end(), [&](const auto& one) { return meets(one, left); });
  return claim != claims.end() && blame(*claim, Verdict::kBehind);
}

/// Returns whether it lacks processors or host memory.
bool Scheduler::Pass::find_host_blocker(const Need& need, WaitEstimate& estimate) const {
  if (!timeline_.host_for(need.count).free_now().covers(need.host)) {
    estimate.verdict = Verdict::kHostBooked;
    return true;
  }
  const Need delayed = need.longer_by(longest_delay());
  if (timeline_.has_host_for(delayed, now_)) return false;
  for (const Timeline::Claim& claim : timeline_.claims()) {
    if (claim.waiter == estimate.id) break;
    if (!claim.host.meets(need.host) || claim.from >= now_ + delayed.length ||
        (need.count == 0 && claim.awaits_gpus))
      continue;
    std::tie(estimate.verdict, estimate.blocker, estimate.blocked_from, estimate.is_trial) =
        std::tuple(Verdict::kHostKept, claim.waiter, claim.from, trials_.contains(claim.waiter));
    return true;
  }
  return false;
}

WaitEstimate Scheduler::Pass::estimate_for(const Entry& entry) const {
  const Need need = entry.need();
  WaitEstimate estimate{entry.id};
  const bool has_room = timeline_.open_for(need).count() >= need.count;
  if (scheduler_.suspended_.contains(entry.id) || is_paused(*entry.kind)) {
    estimate.verdict = Verdict::kSuspended;
  } else if (timeline_.large_enough(need).count() < need.count || pool_.is_closed) {
    estimate.verdict = Verdict::kGpusUnavailable;
  } else if (entry.preemptible) {
    estimate.verdict =
        host_for_filler().covers(need.host) ? Verdict::kGpusLeased : Verdict::kHostBooked;
  } else if (need.count == 0) {
    if (!find_host_blocker(need, estimate)) estimate.verdict = Verdict::kHostBooked;
  } else if (&entry == first_ ? within_cap_at(entry) != -kNever && has_room
                              : !settled_.contains(entry.id) &&
                                    weight(entry) > allowance(entry.uid, entry.length)) {
    estimate.verdict = Verdict::kOverLimit;
  } else if (has_room) {
    estimate.verdict = Verdict::kBehind;
    if (!find_host_blocker(need, estimate) && !find_blocker(need, estimate))
      find_blocker(need.longer_by(longest_delay()), estimate);
  } else if (is_outlasted(*entry.kind, need.share)) {
    estimate.gives_way = GivesWay::kToLongRunning;
  } else if (giving_way_.contains(entry.kind)) {
    estimate.gives_way = GivesWay::kForNow;
  }
  return estimate;
}

Review Scheduler::Pass::review(size_t most, const std::vector<JobId>& also) const {
  Review review{.decisions = decisions_, .bookings = bookings_};
  std::vector<WaitEstimate>& estimates = review.queue;
  estimates.reserve(std::min(most, scheduler_.size()) + also.size() + settled_.size() +
                    timeline_.claims().size());
  std::set<JobId> unlisted(also.begin(), also.end());
  const auto list = [&](WaitEstimate estimate) -> WaitEstimate& {
    unlisted.erase(estimate.id);
    estimate.place = static_cast<int>(estimates.size()) + 1;
    return estimates.emplace_back(estimate);
  };

  // First those that the pass has settled, or keeps GPUs for.
  std::vector<Booking> ahead = bookings_;
  std::set<JobId> listed;
  for (const Start& start : decisions_.starts) listed.insert(start.id);
  for (const Start& start : decisions_.delayed) listed.insert(start.id);
  std::erase_if(ahead, [&](const Booking& booking) { return listed.contains(booking.id); });
  Forecast forecast(pool_, ahead, scheduler_.run_times_, scheduler_.caps_, now_);
  for (const Start& start : decisions_.starts) {
    forecast.add_start(*scheduler_.find(start.id), set_of(start.gpus), now_,
                       list({start.id, Verdict::kStart}));
  }
  for (const DelayedStart& start : decisions_.delayed) {
    WaitEstimate& estimate =
        list({start.id, start.filler.empty() ? Verdict::kStaggered : Verdict::kPreempting});
    forecast.add_start(*scheduler_.find(start.id), set_of(start.gpus), start.by, estimate);
    estimate.promise = start.by;
  }
  for (const Booking& booking : ahead) {
    const Entry* late = scheduler_.find(booking.id);
    if (late != nullptr && listed.insert(booking.id).second) list(estimate_for(*late));
  }
  for (const Timeline::Claim& claim : timeline_.claims()) {
    const Entry& entry = *scheduler_.find(claim.waiter);
    listed.insert(entry.id);
    WaitEstimate& estimate = list(estimate_for(entry));
    forecast.add(entry, estimate);
    if (&entry != first_ || !decisions_.is_promised) continue;
    estimate.promise = decisions_.first_starts_by;
    estimate.rests_on_defaults = !is_first_firm_ && !policy_.strict;
  }

  // Those that give way are laid once the others have started, or when they stop giving way.
  std::deque<std::pair<const Entry*, size_t>> deferred;
  const auto lay_deferred_until = [&](Duration moment) {
    for (; !deferred.empty() && deferred.front().first->since + policy_.keep_after <= moment;
         deferred.pop_front())
      forecast.add(*deferred.front().first, estimates[deferred.front().second]);
  };
  const Ordering::LengthOf length_of = [&](const Entry& entry) {
    return forecast.length_of(entry);
  };
  for (const Ordering* ordering : {&ordering_, &cpu_ordering_, &filler_ordering_}) {
    const size_t room =
        ordering != &filler_ordering_ ? most : most - std::min(most, estimates.size());
    const Ordering::Listing listing = ordering->list(timeline_, length_of, room);
    for (size_t i = 0; i < listing.entries.size(); ++i) {
      const Entry* entry = listing.entries[i];
      const bool yields = ordering == &ordering_ && i >= listing.before_newcomer;
      // Of those that GPUs are kept for, a newcomer of any size can take the place of the first
      // alone.
      if (entry == first_ && yields && !decisions_.is_promised) {
        for (WaitEstimate& earlier : estimates)
          earlier.yields_to_newcomer |= earlier.id == entry->id;
      }
      if (listed.contains(entry->id)) continue;
      WaitEstimate& estimate = list(estimate_for(*entry));
      estimate.yields_to_newcomer = yields;
      if (estimate.gives_way == GivesWay::kForNow) {
        deferred.emplace_back(entry, estimates.size() - 1);
      } else if (estimate.verdict != Verdict::kSuspended && !pool_.is_closed) {
        forecast.add(*entry, estimate);
        lay_deferred_until(estimate.start.value_or(now_));
      }
    }
    lay_deferred_until(kNever);
    if (ordering == &cpu_ordering_) forecast.add_running_filler();
  }

  for (const JobId id : unlisted) {
    if (const Entry* entry = scheduler_.find(id)) estimates.push_back(estimate_for(*entry));
  }
  review.lease_ends = forecast.lease_ends();
  return review;
}

}  // namespace gl
