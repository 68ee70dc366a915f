// Lists of jobs in which a sweep stands for its tasks: for `status` on a terminal, and for a
// search.

#include <algorithm>

#include "daemon/report/views.h"

namespace gl::daemon {

std::vector<Views::Row> Views::fold(const WaitExplainer& explainer,
                                    const std::function<const Job*(const Job&)>& row_for) const {
  std::vector<Row> rows;
  std::unordered_map<JobId, size_t> row_of_sweep;
  each_listed(explainer, false, kWholeQueue, [&](const Job& job, const WaitEstimate* estimate) {
    const Job* shown = job.is_announced() ? row_for(job) : nullptr;
    if (shown == nullptr) return;
    const size_t position = shown == &job
                                ? rows.size()
                                : row_of_sweep.try_emplace(shown->id, rows.size()).first->second;
    if (position == rows.size())
      rows.push_back({shown, job.is_queued() ? &job : nullptr, estimate});
    if (job.has_lease()) rows[position].running.push_back(&job);
  });
  return rows;
}

protocol::JobView Views::row_view(const Row& row) const {
  protocol::JobView view = plain_job(*row.job);
  if (row.running.empty()) view.state = JobState::kQueued;
  if (!row.job->is_sweep()) return view;
  view.reason.clear();
  for (const Job* task : row.running) {
    for (const int gpu : outline(*task).gpus) view.gpus.push_back(gpu);
  }
  return view;
}

void Views::add_folded(const protocol::OverviewRequest& request, UserId caller,
                       WaitExplainer& explainer, protocol::Overview& overview) const {
  std::unordered_map<JobId, const Job*> sweeps;
  std::vector<Row> rows = fold(explainer, [&](const Job& job) -> const Job* {
    const auto is_selected = [&] { return request.only.has(outline(job), caller); };
    // Jobs that are asked for by id stand for themselves.
    const Job* sweep = request.only.jobs.empty() ? parts_.table.find(job.sweep_id) : nullptr;
    if (sweep == nullptr) return is_selected() ? &job : nullptr;
    const auto [known, is_new] = sweeps.try_emplace(sweep->id);
    if (is_new && is_selected()) known->second = sweep;
    return known->second;
  });
  std::stable_sort(rows.begin(), rows.end(), [caller](const Row& a, const Row& b) {
    return std::pair(a.job->uid != caller, a.running.empty()) <
           std::pair(b.job->uid != caller, b.running.empty());
  });
  constexpr int kMostRows = 200;
  int room = std::clamp(request.most_queued.value_or(kMostRows), 0, kMostRows);
  for (const Row& row : rows) {
    if (row.running.empty() && room-- <= 0) continue;
    protocol::JobView& view = overview.jobs.emplace_back(row_view(row));
    if (row.running.empty()) {
      // A task that is listed after another task of its sweep need not say who is ahead.
      const bool follows = view.sweep && overview.jobs.size() > 1 &&
                           overview.jobs.end()[-2].sweep == view.sweep &&
                           overview.jobs.end()[-2].state == JobState::kQueued;
      add_wait(*row.waiter, row.estimate, explainer,
               follows ? Wording::kNamed : Wording::kForOneJob, view);
    } else if (!row.job->is_sweep()) {
      view.reason = parts_.warnings.text_for(view.id);
    }
  }
  overview.unlisted = std::max(-room, 0);
}

protocol::SearchReply Views::search(const Found& found) const {
  WaitExplainer explainer = parts_.scheduler.explain(found.ids.empty() ? 0 : kWholeQueue);
  std::vector<Row> rows = fold(explainer, [&](const Job& job) -> const Job* {
    if (found.ids.contains(job.id)) return &job;
    return found.ids.contains(job.sweep_id) ? parts_.table.find(job.sweep_id) : nullptr;
  });
  // A number may be part of many commands too, and must not bury the job that has it as its id.
  const auto others = std::stable_partition(
      rows.begin(), rows.end(), [&](const Row& row) { return found.words.names(row.job->id); });
  std::stable_partition(others, rows.end(), [](const Row& row) { return !row.running.empty(); });
  const protocol::SearchRequest& request = found.request;
  protocol::SearchReply reply;
  for (const Row& row : rows) {
    if (row.running.empty()) {
      const size_t position = reply.queued_rows++;
      if (position < request.skip || position - request.skip >= request.limit) continue;
    }
    protocol::JobView& view = reply.jobs.emplace_back(row_view(row));
    if (row.waiter != nullptr)
      add_wait(*row.waiter, row.estimate, explainer, Wording::kForOneJob, view);
    if (!row.job->is_sweep()) add_plan(*row.job, row.estimate, explainer, view);
  }
  return reply;
}

}  // namespace gl::daemon
