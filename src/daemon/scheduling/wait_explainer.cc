#include "daemon/scheduling/wait_explainer.h"

namespace gl::daemon {

WaitExplainer::WaitExplainer(Parts parts, std::map<JobId, Queue> queues)
    : parts_(parts), queues_(std::move(queues)), drift_(parts.clock.drift()) {
  for (auto& [parent, queue] : queues_) {
    const Job* outer = parts_.table.find(parent);
    if (outer == nullptr || !outer->attempt->limit_due) continue;
    for (WaitEstimate& estimate : queue.review.queue) {
      if (estimate.start >= parts_.clock.from_steady(*outer->attempt->limit_due))
        estimate.start.reset();
    }
  }
}

const WaitEstimate* WaitExplainer::find(JobId id) {
  if (by_id_.empty()) {
    for (const auto& [parent, queue] : queues_) {
      for (const WaitEstimate& estimate : queue.review.queue) by_id_[estimate.id] = &estimate;
    }
  }
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

protocol::Expectation WaitExplainer::expectation(const WaitEstimate& estimate) const {
  if (!estimate.start) return {};
  return {*estimate.start + drift_,
          estimate.promised ? protocol::Certainty::kPromise : protocol::Certainty::kEstimate};
}

const std::string& WaitExplainer::reason(const Job& job, const WaitEstimate& estimate,
                                         bool with_names) {
  const auto cause = [](const Job& one, const WaitEstimate& its) {
    return std::tie(its.verdict, its.gives_way, one.parent, one.kind, one.uid, one.spec->key,
                    one.spec->gpus);
  };
  if (last_job_ == nullptr || cause(*last_job_, *last_estimate_) != cause(job, estimate))
    last_reason_ = (job.parent != 0 ? formatted("inside job {}, ", job.parent) : "") +
                   compose(job, estimate, with_names);
  last_job_ = &job;
  last_estimate_ = &estimate;
  return last_reason_;
}

std::string WaitExplainer::name_job(JobId id, bool with_names) const {
  const Job* job = parts_.table.find(id);
  if (job == nullptr || !with_names) return formatted("job {}", id);
  return formatted("job {} ({})", id, parts_.name_of(job->uid));
}

std::string WaitExplainer::obstacles(const Job& job, const Pool& pool, bool with_names) const {
  Strings held;
  std::map<size_t, std::pair<Bytes, Strings>> shared;
  for (const Lease& lease : pool.leases) {
    std::vector<int> indices;
    for (const size_t gpu : lease.gpus) {
      if (!job.spec->gpus.accepts(*pool.gpus[gpu].reading)) continue;
      if (lease.share == 0) {
        indices.push_back(pool.gpus[gpu].reading->names.index);
      } else {
        shared[gpu].first += lease.share;
        shared[gpu].second.push_back(std::to_string(lease.id));
      }
    }
    if (indices.empty()) continue;
    const Job* holder = parts_.table.find(lease.id);
    held.push_back(formatted(
        "{} holds GPU {}{}", name_job(lease.id, with_names), comma_list(indices),
        holder != nullptr && holder->is<Releasing>() ? " until the driver has freed its memory"
                                                     : ""));
  }
  for (const auto& [gpu, booked] : shared) {
    const auto& [size, ids] = booked;
    held.push_back(formatted("{} {} {} {:.3g} GB of GPU {}", ids.size() == 1 ? "job" : "jobs",
                             shorten(join(ids, ","), 40), ids.size() == 1 ? "books" : "book",
                             static_cast<double>(size) / 1e9, pool.gpus[gpu].reading->names.index));
  }
  constexpr size_t kMostNamed = 8;
  if (held.size() > kMostNamed + 1) {
    held[kMostNamed] = formatted("and {} more", held.size() - kMostNamed);
    held.resize(kMostNamed + 1);
  }
  Strings parts;
  if (!held.empty()) parts.push_back(join(held, ", "));
  for (const PoolGpu& gpu : pool.gpus) {
    const int index = gpu.reading->names.index;
    if (!job.spec->gpus.accepts(*gpu.reading)) {
      if (gpu.reading->background == 0) continue;
      Gpu emptied = *gpu.reading;
      emptied.background = 0;
      if (job.spec->gpus.accepts(emptied))
        parts.push_back(formatted("GPU {} has too little memory left, as other programs hold {}",
                                  index, format_size(gpu.reading->background)));
      continue;
    }
    if (gpu.state == GpuState::kOutside) {
      parts.push_back(formatted("GPU {} is in outside use{}", index,
                                with_names ? ": " + parts_.inventory.reason_for(gpu) : ""));
    } else if (!gpu.usable) {
      parts.push_back(formatted("GPU {} is out of service: {}", index,
                                parts_.inventory.reason_for(gpu, false)));
    } else if (job.spec->gpus.share && gpu.unbooked > kGiB) {
      parts.push_back(formatted("GPU {} has memory in use that nobody booked", index));
    }
  }
  return parts.empty() ? "the driver no longer lists the GPUs that it needs" : join(parts, "; ");
}

std::string WaitExplainer::kept_gpus(const Decisions& decisions, bool with_names) const {
  std::string kept = formatted("the free GPUs are kept for {}, which is first in the queue",
                               name_job(decisions.first, with_names));
  const Duration now = parts_.clock.now();
  if (decisions.earmark_ends)
    return formatted("{}, for up to {} more", kept,
                     protocol::time_until(*decisions.earmark_ends, now));
  // A minute less, for the grace period and for typing.
  const auto gap =
      std::chrono::floor<std::chrono::minutes>(decisions.first_starts_by.value_or(now) - now) -
      std::chrono::minutes(1);
  if (gap <= Duration::zero()) return kept;
  return formatted("{}; a job with --time {} or less could use them meanwhile", kept,
                   format_duration(gap));
}

std::string WaitExplainer::over_limit(const Job& job, const Pool& pool) const {
  std::vector<JobId> own;
  for (const Lease& lease : pool.leases) {
    if (lease.uid == job.uid) own.push_back(lease.id);
  }
  const int cap = parts_.machine.cap_of(job.uid).value_or(0);
  const std::string limit = formatted("its owner's limit is {} at once", counted(cap, "GPU"));
  if (job.spec->gpus.count > cap && !job.spec->gpus.share)
    return limit + ", which is less than it asks for";
  if (own.empty()) return limit + ", and their earlier jobs need them";
  return formatted("{}, and they are taken by {} {} or needed by their earlier jobs", limit,
                   own.size() == 1 ? "job" : "jobs", shorten(comma_list(own), 60));
}

std::string WaitExplainer::compose(const Job& job, const WaitEstimate& estimate,
                                   bool with_names) const {
  const auto& [pool, review] = queues_.at(job.parent);
  if (estimate.verdict == Verdict::kSuspended) {
    if (job.is<Away>())
      return "its caller is away, and keeps its place by running it again with the same --key";
    return job.rules().has_client ? "it is suspended, and is skipped until it continues"
                                  : "starts are paused; 'gpuq status' says why";
  }
  if (const auto& error = parts_.gpus.last_error())
    return formatted("GPU readings are stale ({})", error->message);
  if (estimate.verdict == Verdict::kStart) {
    return parts_.gpus.silence() < std::chrono::milliseconds(400)
               ? std::string(kAboutToStart)
               : "the driver is slow to say whether its GPUs are free";
  }
  if (estimate.verdict == Verdict::kOverLimit) return over_limit(job, pool);
  if (estimate.verdict == Verdict::kBehind) return kept_gpus(review.decisions, with_names);
  if (pool.leases.empty() && estimate.verdict == Verdict::kGpusLeased)
    return "the jobs ahead of it are taking the free GPUs";
  return obstacles(job, pool, with_names) +
         (estimate.gives_way
              ? "; no time limit says for how long, so later jobs may pass it meanwhile"
              : "");
}

}  // namespace gl::daemon
