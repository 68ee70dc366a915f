#include "daemon/prospects.h"

namespace gl::daemon {

Prospects::Prospects(Parts parts, std::map<JobId, Reviewed> lines)
    : parts_(parts), lines_(std::move(lines)), drift_(parts.ledger.lines().drift()) {
  for (auto& [parent, line] : lines_) {
    const LiveJob* outer = parts_.ledger.find(parent);
    if (outer == nullptr || !outer->limit_due) continue;
    for (Outlook& outlook : line.review.line) {
      if (outlook.start >= parts_.ledger.lines().from_monotonic(*outer->limit_due))
        outlook.start.reset();
    }
  }
}

const Outlook* Prospects::find(JobId id) {
  if (by_id_.empty()) {
    for (const auto& [parent, line] : lines_) {
      for (const Outlook& outlook : line.review.line) by_id_[outlook.id] = &outlook;
    }
  }
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

protocol::Expectation Prospects::expectation(const Outlook& outlook) const {
  if (!outlook.start) return {};
  return {*outlook.start + drift_,
          outlook.promised ? protocol::Certainty::kPromise : protocol::Certainty::kEstimate};
}

const std::string& Prospects::reason(const LiveJob& job, const Outlook& outlook, bool with_names) {
  const auto cause = [](const LiveJob& one, const Outlook& its) {
    return std::tie(its.verdict, its.gives_way, one.parent, one.kind, one.uid, one.spec->key,
                    one.spec->request);
  };
  if (last_job_ == nullptr || cause(*last_job_, *last_outlook_) != cause(job, outlook))
    last_reason_ = (job.parent != 0 ? formatted("inside job {}, ", job.parent) : "") +
                   compose(job, outlook, with_names);
  last_job_ = &job;
  last_outlook_ = &outlook;
  return last_reason_;
}

std::string Prospects::name_job(JobId id, bool with_names) const {
  const LiveJob* job = parts_.ledger.find(id);
  if (job == nullptr || !with_names) return formatted("job {}", id);
  return formatted("job {} ({})", id, parts_.users.name(job->uid));
}

std::string Prospects::obstacles(const LiveJob& job, const Pool& pool, bool with_names) const {
  Strings held;
  std::map<size_t, std::pair<Bytes, Strings>> shared;
  for (const Holding& holding : pool.holdings) {
    std::vector<int> indices;
    for (const size_t card : holding.cards) {
      if (!job.spec->request.accepts(*pool.cards[card].gpu)) continue;
      if (holding.share == 0) {
        indices.push_back(pool.cards[card].gpu->names.index);
      } else {
        shared[card].first += holding.share;
        shared[card].second.push_back(std::to_string(holding.id));
      }
    }
    if (indices.empty()) continue;
    const LiveJob* holder = parts_.ledger.find(holding.id);
    held.push_back(formatted("{} holds GPU {}{}", name_job(holding.id, with_names),
                             comma_list(indices),
                             holder != nullptr && holder->phase == Phase::kReleasing
                                 ? " until the driver has freed its memory"
                                 : ""));
  }
  for (const auto& [card, booked] : shared) {
    const auto& [size, ids] = booked;
    held.push_back(formatted("{} {} {} {:.3g} GB of GPU {}", ids.size() == 1 ? "job" : "jobs",
                             shorten(join(ids, ","), 40), ids.size() == 1 ? "books" : "book",
                             static_cast<double>(size) / 1e9, pool.cards[card].gpu->names.index));
  }
  constexpr size_t kMostNamed = 8;
  if (held.size() > kMostNamed + 1) {
    held[kMostNamed] = formatted("and {} more", held.size() - kMostNamed);
    held.resize(kMostNamed + 1);
  }
  Strings parts;
  if (!held.empty()) parts.push_back(join(held, ", "));
  for (const Card& card : pool.cards) {
    const int index = card.gpu->names.index;
    if (!job.spec->request.accepts(*card.gpu)) {
      if (card.gpu->background == 0) continue;
      Gpu emptied = *card.gpu;
      emptied.background = 0;
      if (job.spec->request.accepts(emptied))
        parts.push_back(formatted("GPU {} has too little memory left, as other programs hold {}",
                                  index, format_size(card.gpu->background)));
      continue;
    }
    if (card.state == GpuState::kOutside) {
      parts.push_back(formatted("GPU {} is in outside use{}", index,
                                with_names ? ": " + parts_.pools.card_reason(card) : ""));
    } else if (!card.usable) {
      parts.push_back(
          formatted("GPU {} is out of service: {}", index, parts_.pools.card_reason(card, false)));
    } else if (job.spec->request.share && card.unbooked > kGiB) {
      parts.push_back(formatted("GPU {} has memory in use that nobody booked", index));
    }
  }
  return parts.empty() ? "the driver no longer lists the GPUs that it needs" : join(parts, "; ");
}

std::string Prospects::kept_cards(const Decisions& decisions, bool with_names) const {
  std::string kept = formatted("the free GPUs are kept for {}, which is first in line",
                               name_job(decisions.first, with_names));
  const Duration now = parts_.ledger.lines().now();
  if (decisions.hold_ends)
    return formatted("{}, for up to {} more", kept,
                     protocol::time_until(*decisions.hold_ends, now));
  // A minute less, for the grace period and for typing.
  const auto gap =
      std::chrono::floor<std::chrono::minutes>(decisions.first_starts_by.value_or(now) - now) -
      std::chrono::minutes(1);
  if (gap <= Duration::zero()) return kept;
  return formatted("{}; a job with --time {} or less could use them meanwhile", kept,
                   format_duration(gap));
}

std::string Prospects::over_limit(const LiveJob& job, const Pool& pool) const {
  std::vector<JobId> own;
  for (const Holding& holding : pool.holdings) {
    if (holding.uid == job.uid) own.push_back(holding.id);
  }
  const int cap = parts_.ledger.lines().machine().cap_of(job.uid).value_or(0);
  const std::string limit = formatted("its owner's limit is {} at once", counted(cap, "GPU"));
  if (job.spec->request.count > cap && !job.spec->request.share)
    return limit + ", which is less than it asks for";
  if (own.empty()) return limit + ", and their earlier jobs need them";
  return formatted("{}, and they are taken by {} {} or needed by their earlier jobs", limit,
                   own.size() == 1 ? "job" : "jobs", shorten(comma_list(own), 60));
}

std::string Prospects::compose(const LiveJob& job, const Outlook& outlook, bool with_names) const {
  const auto& [pool, review] = lines_.at(job.parent);
  if (outlook.verdict == Verdict::kSuspended) {
    if (job.kind == JobKind::kForeground && job.supervisor.pid == 0)
      return "its caller is away, and keeps its place by running it again with the same --key";
    return job.attended() ? "it is suspended, and is skipped until it continues"
                          : "starts are paused; 'gpuq status' says why";
  }
  if (const auto& trouble = parts_.monitor.trouble())
    return formatted("GPU readings are stale ({})", trouble->message);
  if (outlook.verdict == Verdict::kStart) {
    return parts_.monitor.silence() < std::chrono::milliseconds(400)
               ? std::string(kAboutToStart)
               : "the driver is slow to say whether its GPUs are free";
  }
  if (outlook.verdict == Verdict::kOverLimit) return over_limit(job, pool);
  if (outlook.verdict == Verdict::kBehind) return kept_cards(review.decisions, with_names);
  if (pool.holdings.empty() && outlook.verdict == Verdict::kCardsHeld)
    return "the jobs ahead of it are taking the free GPUs";
  return obstacles(job, pool, with_names) +
         (outlook.gives_way
              ? "; no time limit says for how long, so later jobs may pass it meanwhile"
              : "");
}

}  // namespace gl::daemon
