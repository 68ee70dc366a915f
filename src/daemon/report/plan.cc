#include "daemon/report/plan.h"

#include <algorithm>

namespace gl::daemon {
namespace {

using protocol::Span;
using protocol::SpanKind;
using protocol::Spans;

/// GPUs that idle for less between two jobs do not count as free.
constexpr Duration kShortestGap = std::chrono::minutes(5);

/// Whether nothing says when the job will give up its GPUs.
bool has_no_limit(const Job& job) { return !job.terms.time_limit && !job.is_ending(); }

Span span_of(const Job& job, SpanKind kind, Duration from, Duration to) {
  return {.kind = kind,
          .from = from,
          .to = to,
          .jobs = 1,
          .job = job.id,
          .sweep = job.sweep_id != 0 ? std::optional(job.sweep_id) : std::nullopt,
          .uid = job.uid,
          .shared = job.spec->gpus.share,
          .preemptible = job.spec->preemptible,
          .no_limit = has_no_limit(job)};
}

enum class Waiters { kAll, kBeforeNewcomer };

/// By position in the pool, each in the order of time.
std::vector<Spans> lay_out(const WaitExplainer& explainer, const JobTable& table, Duration now,
                           Waiters waiters) {
  const Pool& pool = explainer.queues().at(0).pool;
  const Review& review = explainer.queues().at(0).review;
  std::vector<Spans> lanes(pool.gpus.size());
  for (const Lease& lease : pool.leases) {
    const Job& job = table.at(lease.id);
    const Span span = span_of(job, SpanKind::kRunning, job.attempt->started_at.value_or(now),
                              explainer.time_of_day(review.lease_ends.at(lease.id)));
    for (const size_t gpu : lease.gpus) lanes[gpu].push_back(span);
  }
  std::vector<const WaitEstimate*> planned;
  for (const WaitEstimate& estimate : review.queue) {
    if (waiters == Waiters::kBeforeNewcomer && estimate.yields_to_newcomer) continue;
    if (estimate.start && !table.bookings().contains(estimate.id)) planned.push_back(&estimate);
  }
  std::stable_sort(planned.begin(), planned.end(),
                   [](const auto* a, const auto* b) { return a->start < b->start; });
  // Each booking goes in at its time, so that no tasks are merged across it.
  std::multimap<Duration, const Booking*> bookings;
  for (const Booking& booking : review.bookings) bookings.emplace(booking.from, &booking);
  const auto add_bookings_until = [&](Duration moment) {
    while (!bookings.empty() && bookings.begin()->first <= moment) {
      const Booking& booking = *bookings.extract(bookings.begin()).mapped();
      const Job& job = table.at(booking.id);
      const auto [from, until] = job.booked_time();
      for (size_t i = 0; i < lanes.size(); ++i) {
        if (booking.gpus[i]) lanes[i].push_back(span_of(job, SpanKind::kBooking, from, until));
      }
    }
  };
  for (const WaitEstimate* estimate : planned) {
    add_bookings_until(*estimate->start);
    const Span span =
        span_of(table.at(estimate->id), SpanKind::kPlanned, explainer.time_of_day(*estimate->start),
                explainer.time_of_day(estimate->end));
    for (size_t i = 0; i < lanes.size(); ++i) {
      if (estimate->gpus[i]) protocol::append_merged(lanes[i], span, now);
    }
  }
  add_bookings_until(kNever);
  return lanes;
}

/// Filler is left out, as it gives way. A running job with no limit is there for good.
Timeline timeline_of(const Pool& pool, const std::vector<Spans>& lanes, Duration now) {
  Timeline timeline(pool, now);
  for (size_t i = 0; i < lanes.size(); ++i) {
    for (const Span& span : lanes[i]) {
      const bool stays = span.kind == SpanKind::kRunning && span.no_limit;
      if (!span.preemptible)
        timeline.take(i, 0, span.from,
                      stays ? kNever : std::max(*span.to, now + Timeline::kMoment));
    }
  }
  return timeline;
}

/// The forecast guesses when a job with no limit ends, and plans waiters on its GPUs. The timeline
/// assumes that the job never ends, so this places the first of those waiters on other GPUs.
void move_displaced(const WaitExplainer& explainer, const JobTable& table, Duration now,
                    Timeline& timeline) {
  constexpr int kMostMoved = 200;
  const auto& [pool, review] = explainer.queues().at(0);
  GpuSet kept;
  for (const Lease& lease : pool.leases) {
    if (has_no_limit(table.at(lease.id)) && !lease.preemptible) kept |= set_of(lease.gpus);
  }
  int moved = 0;
  for (const WaitEstimate& estimate : review.queue) {
    if (!estimate.start || estimate.yields_to_newcomer || estimate.gpus.none() ||
        (estimate.gpus & ~kept).any())
      continue;
    const Spec& spec = *table.at(estimate.id).spec;
    if (spec.preemptible || spec.gpus.share) continue;
    if (++moved > kMostMoved) return;
    Need need{.count = estimate.gpus.count(), .length = estimate.end - *estimate.start};
    for (size_t i = 0; i < pool.gpus.size(); ++i)
      need.gpus[i] = spec.gpus.accepts(*pool.gpus[i].reading);
    if (const Duration start = timeline.earliest(need, now); start < kNever)
      timeline.place(need, timeline.choose(need, start), start);
  }
}

std::string why_never_free(const Need& need, const Pool& pool, const Timeline& timeline) {
  if (timeline.large_enough(need).count() >= need.count)
    return "a job with no time limit is in the way";
  std::map<std::string, size_t> absent;
  for (size_t i = 0; i < pool.gpus.size(); ++i) {
    if (need.gpus[i] && !timeline.in_service()[i])
      ++absent[pool.gpus[i].state == GpuState::kOutside ? "in outside use" : "out of service"];
  }
  return join(absent, ", and ", [](const auto& one) {
    return formatted("{} {} {}", counted(one.second, "GPU"), one.second == 1 ? "is" : "are",
                     one.first);
  });
}

protocol::NextFree find_next_free(const Need& need, const Timeline& timeline, Duration now) {
  const auto if_ever = [](Duration time) {
    return time < kNever ? std::optional(time) : std::nullopt;
  };
  protocol::NextFree next{.count = static_cast<int>(need.count),
                          .from = if_ever(timeline.earliest(need, now))};
  if (!next.from) return next;
  std::vector<Duration> free_until;
  for (size_t i = 0; i < need.gpus.size(); ++i) {
    if (need.gpus[i] && timeline.in_service()[i])
      free_until.push_back(timeline.next_use(i, 0, *next.from));
  }
  std::sort(free_until.rbegin(), free_until.rend());
  next.until = if_ever(free_until[need.count - 1]);
  next.for_a_day =
      if_ever(timeline.earliest({need.gpus, need.count, 0, std::chrono::hours(24)}, now));
  return next;
}

/// For 1, 2, 4 and 8 of the GPUs that a job with no flags can get, and for a slice of each profile.
std::vector<protocol::NextFree> next_free_in(const Pool& pool, const Timeline& timeline,
                                             Duration now) {
  std::map<std::string, GpuSet> by_profile;
  for (size_t i = 0; i < pool.gpus.size(); ++i) {
    const Gpu& gpu = *pool.gpus[i].reading;
    if (GpuRequest{.mig = gpu.mig}.accepts(gpu) && !gpu.short_only) by_profile[gpu.mig][i] = true;
  }
  std::vector<protocol::NextFree> found;
  for (const auto& [profile, gpus] : by_profile) {
    const size_t most = profile.empty() ? std::min<size_t>(gpus.count(), 8) : 1;
    for (size_t count = 1; count <= most; count *= 2) {
      const Need need{gpus, count, 0, kShortestGap};
      protocol::NextFree& next = found.emplace_back(find_next_free(need, timeline, now));
      next.mig = profile;
      if (!next.from) next.reason = why_never_free(need, pool, timeline);
    }
  }
  return found;
}

}  // namespace

protocol::Plan plan_of(const WaitExplainer& explainer, const JobTable& table, Duration now) {
  const auto& [pool, review] = explainer.queues().at(0);
  const auto is_blocked = [](const auto& one) { return one.second->template is<Blocked>(); };
  protocol::Plan plan{
      .now = now,
      .unplanned = table.blocked().size() -
                   std::count_if(table.bookings().begin(), table.bookings().end(), is_blocked)};
  for (const WaitEstimate& estimate : review.queue) {
    if (!estimate.start) {
      ++plan.unplanned;
      continue;
    }
    plan.passed += estimate.yields_to_newcomer ? 1 : 0;
    plan.queue_end = std::max(plan.queue_end.value_or(now), explainer.time_of_day(estimate.end));
  }
  std::vector<Spans> lanes = lay_out(explainer, table, now, Waiters::kAll);
  Timeline timeline = timeline_of(
      pool, plan.passed == 0 ? lanes : lay_out(explainer, table, now, Waiters::kBeforeNewcomer),
      now);
  move_displaced(explainer, table, now, timeline);
  plan.next_free = next_free_in(pool, timeline, now);
  for (size_t i = 0; i < lanes.size(); ++i) {
    std::erase_if(lanes[i], [now](const Span& span) {
      return span.kind == SpanKind::kPlanned && span.from > now + protocol::kTimelineReach;
    });
    plan.lanes[pool.gpus[i].reading->names.uuid] = std::move(lanes[i]);
  }
  return plan;
}

}  // namespace gl::daemon
