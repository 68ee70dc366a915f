// The answer to `status`: every GPU, and the jobs as a list or as rows.

#include <algorithm>

#include "daemon/report/views.h"
#include "protocol/codec.h"
#include "protocol/view_text.h"

namespace gl::daemon {
namespace {

protocol::HostView host_view_of(const Pool& pool) {
  HostAmount booked;
  for (const auto* leases : {&pool.leases, &pool.neighbours}) {
    for (const Lease& lease : *leases) booked = booked + lease.host;
  }
  return {pool.host.cpus, booked.cpus, pool.host.ram / kMiB, booked.ram / kMiB};
}

}  // namespace

void Views::each_listed(const WaitExplainer& explainer, bool bookings_first, const size_t& room,
                        const Visitor& visit) const {
  const JobTable& table = parts_.table;
  for (const auto& [id, job] : table.bookings()) {
    if (job->is<Blocked>() && bookings_first) visit(*job, nullptr);
  }
  for (const auto& [parent, queue] : explainer.queues()) {
    for (const WaitEstimate& estimate : queue.review.queue) visit(table.at(estimate.id), &estimate);
  }
  for (auto next = table.blocked().begin(); next != table.blocked().end() && room > 0; ++next) {
    if (!next->second->is_booking() || !bookings_first) visit(*next->second, nullptr);
  }
  for (const auto& [id, job] : table.leased()) visit(*job, nullptr);
}

std::string Views::encoded_overview(const protocol::OverviewRequest& request, UserId caller,
                                    const protocol::Freshness& freshness, bool is_locked) const {
  const bool as_table = request.table;
  const JobTable& table = parts_.table;
  size_t room = request.most_queued ? std::max(*request.most_queued, 0) : kWholeQueue;
  const protocol::JobSelection& only = request.only;
  WaitExplainer explainer =
      parts_.scheduler.explain(request.folded || only.is_narrow() ? kWholeQueue : room);
  protocol::Overview overview{.gpus = gpu_views(explainer.queues().at(0).pool, freshness.stale),
                              .simulated = parts_.gpus.simulated(),
                              .fence = can_fence(),
                              .lock = is_locked,
                              .queued = table.blocked().size() + parts_.scheduler.queued(),
                              .host = host_view_of(explainer.queues().at(0).pool),
                              .freshness = freshness,
                              .last_error = parts_.scheduler.pause_reason()};
  if (request.folded) {
    add_folded(request, caller, explainer, overview);
    return protocol::encode_reply(overview);
  }

  const size_t count = std::min(room, overview.queued);
  const auto produce = [&](const protocol::Stream<protocol::JobView>::Take& take) {
    std::string last_reason;
    const auto add = [&](const Job& job, const WaitEstimate* estimate) {
      if (!job.is_announced() || (job.is_queued() && room == 0)) return;
      protocol::JobView view = as_table ? outline(job) : plain_job(job);
      if (!only.has(view, caller)) return;
      if (job.is_queued()) {
        --room;
        add_wait(job, estimate, explainer, as_table ? Wording::kNameless : Wording::kNamed, view);
      }
      if (request.most_queued) add_plan(job, estimate, explainer, view);
      if (!as_table) return take(view);
      if (job.has_lease()) view.reason = parts_.warnings.text_for(job.id);
      // The table gives a reason once for a run of jobs that share it.
      if (view.reason == last_reason) {
        view.reason.clear();
      } else {
        last_reason = view.reason;
      }
      take(view);
    };
    // A long queue would otherwise leave no room for the bookings.
    each_listed(explainer, request.most_queued.has_value(), room, add);
  };
  if (!as_table)
    return protocol::encode_overview(overview, protocol::Stream<protocol::JobView>{count, produce});
  const auto produce_rows = [&, now = parts_.clock.now().wall](const auto& take) {
    produce([&](const protocol::JobView& view) { take(protocol::status_row(view, now)); });
  };
  return protocol::encode_overview(overview, protocol::Stream<std::string>{count, produce_rows});
}

}  // namespace gl::daemon
