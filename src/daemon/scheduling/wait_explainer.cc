#include "daemon/scheduling/wait_explainer.h"

#include "daemon/scheduling/short_gpus.h"
#include "protocol/view_text.h"

namespace gl::daemon {

WaitExplainer::WaitExplainer(Parts parts, std::map<JobId, Queue> queues)
    : parts_(parts), queues_(std::move(queues)), drift_(parts.clock.drift()) {
  for (auto& [parent, queue] : queues_) {
    const Job* outer = parts_.table.find(parent);
    if (outer == nullptr || !outer->attempt->limit_due) continue;
    for (WaitEstimate& estimate : queue.review.queue) {
      if (estimate.start >= parts_.clock.from_steady(*outer->attempt->limit_due))
        estimate.start.reset();
      if (estimate.promise >= parts_.clock.from_steady(*outer->attempt->limit_due))
        estimate.promise.reset();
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
  using protocol::Certainty;
  if (!estimate.promise) {
    if (!estimate.start) return {};
    return {time_of_day(*estimate.start), Certainty::kEstimate};
  }
  const Duration promise = time_of_day(*estimate.promise);
  const Duration likely = time_of_day(estimate.start.value_or(*estimate.promise));
  if (promise - likely < std::chrono::seconds(1)) return {promise, Certainty::kPromise};
  // A promise that counts on default limits is true, but a day later than the likely start.
  if (estimate.rests_on_defaults && promise - likely > std::chrono::minutes(1))
    return {.start = likely, .certainty = Certainty::kEstimate, .latest = promise};
  return {.start = promise, .certainty = Certainty::kPromise, .likely = likely};
}

std::string WaitExplainer::risk_to(const Job& booking) const {
  for (const Booking& laid : queues_.at(0).review.bookings) {
    if (laid.id != booking.id || !laid.is_short_of_gpus()) continue;
    return formatted("it is {} short, through a drain, a fault or a job that may overrun",
                     counted(laid.count - laid.gpus.count(), "GPU"));
  }
  return "";
}

const std::string& WaitExplainer::reason(const Job& job, const WaitEstimate& estimate,
                                         bool with_names) {
  const auto cause = [](const Job& one, const WaitEstimate& its) {
    return std::tuple_cat(
        std::tie(its.verdict, its.gives_way, its.blocker, one.parent, one.kind, one.uid,
                 one.spec->key, one.spec->gpus, one.spec->host, one.spec->preemptible,
                 one.terms.time_limit),
        // These sentences name a time or jobs of the waiter's own.
        std::tuple(its.gives_way == GivesWay::kForNow || its.verdict == Verdict::kPreempting
                       ? one.id
                       : 0));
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

WaitExplainer::JobGroup& WaitExplainer::join_group(const Job& job,
                                                   std::map<JobId, JobGroup>& groups) {
  JobGroup& group =
      groups.try_emplace(job.sweep_id != 0 ? job.sweep_id : job.id, JobGroup{job.id}).first->second;
  ++group.jobs;
  return group;
}

std::string WaitExplainer::name_group(const JobGroup& group, bool with_names) const {
  if (group.jobs == 1) return name_job(group.id, with_names);
  const Job& task = parts_.table.at(group.id);
  return formatted("{} tasks of sweep {}{}", group.jobs, task.sweep_id,
                   with_names ? formatted(" ({})", parts_.name_of(task.uid)) : "");
}

WaitExplainer::Ahead WaitExplainer::ahead_of(JobId parent, int place) {
  Walk& walk = walks_[parent];
  while (std::ssize(walk.by_place) < place) {
    const WaitEstimate& earlier = queues_.at(parent).review.queue[walk.by_place.size() - 1];
    const Job& other = parts_.table.at(earlier.id);
    Ahead ahead = walk.by_place.back();
    if (other.spec->gpus.count > 0 && earlier.verdict <= Verdict::kHostKept) {
      const JobGroup& group = join_group(other, walk.groups);
      ahead = group.jobs > ahead.in_largest
                  ? Ahead{ahead.jobs + 1, group.id, group.jobs}
                  : Ahead{ahead.jobs + 1, ahead.largest, ahead.in_largest};
    }
    walk.by_place.push_back(ahead);
  }
  return walk.by_place[std::max(place, 1) - 1];
}

std::string WaitExplainer::main_cause(const Job& job, const WaitEstimate& estimate) {
  const bool waits_for_leases =
      estimate.verdict == Verdict::kGpusLeased && !parts_.gpus.last_error();
  const Ahead ahead = waits_for_leases ? ahead_of(job.parent, estimate.place) : Ahead();
  const size_t count = ahead.jobs;
  if (count < 2) return reason(job, estimate);
  const Pool& pool = queues_.at(job.parent).pool;
  const JobGroup largest{ahead.largest, ahead.in_largest};
  std::string cause =
      "behind " + (largest.jobs > 1 ? name_group(largest, true) : counted(count, "job"));
  if (largest.jobs > 1 && count > largest.jobs)
    cause += " and " + counted(count - largest.jobs, "other job");
  append_clause(cause, join(unusable_gpus(job, pool, true), "; "));
  return (job.parent != 0 ? formatted("inside job {}, ", job.parent) : "") + cause +
         giving_way(job, estimate);
}

std::string WaitExplainer::holders(const Job& job, const Pool& pool, bool with_names) const {
  constexpr size_t kMostNamed = 3;
  Strings held;
  std::map<JobId, JobGroup> groups;
  std::set<int> all_gpus;
  size_t all_jobs = 0;
  std::map<size_t, std::pair<Bytes, Strings>> shared;
  for (const Lease& lease : pool.leases) {
    if (lease.preemptible && !job.spec->preemptible) continue;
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
    const Job* holder = parts_.table.find(lease.id);
    if (indices.empty() || holder == nullptr) continue;
    std::vector<int>& gpus = join_group(*holder, groups).gpus;
    gpus.insert(gpus.end(), indices.begin(), indices.end());
    all_gpus.insert(indices.begin(), indices.end());
    ++all_jobs;
  }
  for (const auto& [id, group] : groups) {
    const bool is_one = group.jobs == 1;
    held.push_back(formatted("{} {} GPU {}{}", name_group(group, with_names),
                             is_one ? "holds" : "hold",
                             is_one ? comma_list(group.gpus) : format_cores(group.gpus),
                             is_one && parts_.table.at(group.id).is<Releasing>()
                                 ? " until the driver has freed its memory"
                                 : ""));
  }
  if (held.size() > kMostNamed) {
    held = {formatted("{} jobs hold GPU {}", all_jobs,
                      format_cores({all_gpus.begin(), all_gpus.end()}))};
  }
  for (const auto& [gpu, booked] : shared) {
    const auto& [size, ids] = booked;
    held.push_back(formatted("{} {} {} {:.3g} GB of GPU {}", ids.size() == 1 ? "job" : "jobs",
                             shorten(join(ids, ","), 40), ids.size() == 1 ? "books" : "book",
                             static_cast<double>(size) / 1e9, pool.gpus[gpu].reading->names.index));
  }
  if (held.size() > kMostNamed + 1) {
    held[kMostNamed] = formatted("and {} more", held.size() - kMostNamed);
    held.resize(kMostNamed + 1);
  }
  return join(held, ", ");
}

Strings WaitExplainer::unusable_gpus(const Job& job, const Pool& pool, bool with_names) const {
  Strings parts;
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
    if (gpu.reading->short_only && !counts_as_short(job, parts_.config)) {
      parts.push_back(formatted("GPU {} is kept for jobs with a --time of {} or less", index,
                                format_duration(parts_.config.short_time)));
    } else if (!gpu.usable && gpu.state == GpuState::kLeased &&
               parts_.inventory.reason_for(gpu, false).empty()) {
      parts.push_back(formatted("GPU {} is in outside use", index));
    } else if (gpu.state == GpuState::kOutside) {
      parts.push_back(formatted("GPU {} is in outside use{}", index,
                                with_names ? ": " + parts_.inventory.reason_for(gpu) : ""));
    } else if (!gpu.usable) {
      parts.push_back(formatted("GPU {} is out of service: {}", index,
                                parts_.inventory.reason_for(gpu, false)));
    } else if (job.spec->gpus.share && gpu.unbooked > kGiB) {
      parts.push_back(formatted("GPU {} has memory in use that nobody booked", index));
    }
  }
  return parts;
}

std::string WaitExplainer::obstacles(const Job& job, const Pool& pool, bool with_names) const {
  std::string found = holders(job, pool, with_names);
  append_clause(found, join(unusable_gpus(job, pool, with_names), "; "));
  if (!found.empty()) return found;
  const auto is_accepted = [&job](const PoolGpu& gpu) {
    return job.spec->gpus.accepts(*gpu.reading);
  };
  return std::count_if(pool.gpus.begin(), pool.gpus.end(), is_accepted) < job.spec->gpus.count
             ? "the driver no longer lists the GPUs that it needs"
             : "the jobs ahead of it are taking the free GPUs";
}

std::string WaitExplainer::host_obstacles(const Job& job, const Pool& pool, bool with_names) const {
  constexpr size_t kMostNamed = 4;
  const HostAmount& wanted = job.spec->host;
  if (!pool.host.covers(wanted))
    return formatted("it needs {}, and jobs can now have only {}", describe(wanted),
                     describe(pool.host));
  std::vector<const Lease*> holders;
  HostAmount free = pool.host;
  for (const auto* leases : {&pool.leases, &pool.neighbours}) {
    for (const Lease& lease : *leases) {
      if (lease.preemptible && !job.spec->preemptible && leases == &pool.leases) continue;
      free = free - lease.host;
      holders.push_back(&lease);
    }
  }
  const HostAmount lacking = wanted - free;
  if (lacking.empty())
    return formatted("the jobs ahead of it are taking the {} that it needs", describe(wanted));
  const auto of_lacking = [&](const HostAmount& amount) {
    return HostAmount{lacking.cpus > 0 ? amount.cpus : 0, lacking.ram > 0 ? amount.ram : 0};
  };
  std::erase_if(holders, [&](const Lease* lease) { return of_lacking(lease->host).empty(); });
  Strings held;
  for (size_t i = 0; i < std::min(holders.size(), kMostNamed); ++i)
    held.push_back(formatted("{} has {}", name_job(holders[i]->id, with_names),
                             describe(of_lacking(holders[i]->host))));
  if (holders.size() > kMostNamed)
    held.push_back(formatted("and {} more", holders.size() - kMostNamed));
  std::string left = of_lacking(free).empty() ? "none" : describe(of_lacking(free));
  if (lacking.cpus > 0 && free.cpus == 0 && !of_lacking(free).empty())
    left = "no processor and " + left;
  return formatted("it needs {}, with {} free; {}", describe(of_lacking(wanted)), left,
                   join(held, ", "));
}

std::string WaitExplainer::kept_for_others(const WaitEstimate& estimate, const std::string& what,
                                           bool with_names) const {
  if (estimate.blocker == 0 || estimate.blocker == estimate.id)
    return "the free GPUs are needed by the jobs ahead of it";
  const Duration now = parts_.clock.now();
  const std::string blocker = name_job(estimate.blocker, with_names);
  if (estimate.verdict == Verdict::kBooked && estimate.blocked_from <= now)
    return formatted("the free GPUs are booked by {}, which waits for the rest of its own",
                     blocker);
  const JobId first = queues_.at(parts_.table.at(estimate.id).parent).review.decisions.first;
  std::string kept =
      estimate.verdict == Verdict::kBooked
          ? formatted("the free GPUs are booked by {} in {}", blocker,
                      protocol::time_until(estimate.blocked_from, now))
          : formatted("the free {} kept for {}, which is {}", what, blocker,
                      estimate.blocker == first ? "first in the queue" : "ahead of it");
  if (estimate.is_trial)
    return formatted("{}, for up to {} more", kept,
                     protocol::time_until(estimate.blocked_from, now));
  // A minute less, for the grace period and for typing.
  const auto gap = std::chrono::floor<std::chrono::minutes>(estimate.blocked_from - now) -
                   std::chrono::minutes(1);
  if (gap <= Duration::zero()) return kept;
  return formatted("{}; a job with --time {} or less could use them meanwhile", kept,
                   format_duration(gap));
}

std::string WaitExplainer::delay(const Job& job, const WaitEstimate& estimate,
                                 bool with_names) const {
  if (estimate.verdict == Verdict::kStaggered) {
    return formatted("jobs that share a GPU start {} apart, and another has just started",
                     format_duration(parts_.config.policy.stagger.value_or(Duration())));
  }
  const auto& delayed = queues_.at(job.parent).review.decisions.delayed;
  const auto own = std::find_if(delayed.begin(), delayed.end(),
                                [&](const DelayedStart& start) { return start.id == job.id; });
  const bool is_one = own->filler.size() == 1;
  return formatted(
      "preemptible {} {} up to {} to save {} work and leave",
      shorten(join(own->filler, ", ", [&](JobId id) { return name_job(id, with_names); }), 200),
      is_one ? "has" : "have", format_duration(parts_.config.policy.preempt_grace),
      is_one ? "its" : "their");
}

std::string WaitExplainer::giving_way(const Job& job, const WaitEstimate& estimate) const {
  if (job.spec->preemptible) return "; it is preemptible, so it gets only GPUs that would idle";
  if (estimate.gives_way == GivesWay::kNo) return "";
  if (estimate.gives_way == GivesWay::kToLongRunning)
    return "; no time limit says for how long, so later jobs may pass it meanwhile";
  const Duration bound =
      job.attempt->carried.requeued_at.value_or(job.submitted_at) + parts_.config.policy.keep_after;
  return formatted(
      "; no --time says for how long, so later jobs may pass it until its GPUs are likely to come "
      "free together, and for {} more at most",
      protocol::time_until(bound, parts_.clock.now()));
}

std::string WaitExplainer::over_limit(const Job& job, const Pool& pool) const {
  std::vector<JobId> own;
  for (const Lease& lease : pool.leases) {
    if (lease.uid == job.uid && !lease.preemptible) own.push_back(lease.id);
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
  const bool needs_gpus = job.spec->gpus.count > 0;
  if (!needs_gpus && pool.is_closed) return "an admin has drained the whole machine";
  if (const auto& error = parts_.gpus.last_error(); error && needs_gpus)
    return formatted("GPU readings are stale ({})", error->message);
  if (estimate.verdict == Verdict::kStart) {
    return !needs_gpus || parts_.gpus.silence() < std::chrono::milliseconds(400)
               ? std::string(kAboutToStart)
               : "the driver is slow to say whether its GPUs are free";
  }
  if (estimate.verdict == Verdict::kOverLimit) return over_limit(job, pool);
  if (estimate.verdict == Verdict::kPreempting || estimate.verdict == Verdict::kStaggered)
    return delay(job, estimate, with_names);
  if (estimate.verdict == Verdict::kBehind || estimate.verdict == Verdict::kBooked)
    return kept_for_others(estimate, "GPUs are", with_names);
  if (estimate.verdict == Verdict::kHostBooked) return host_obstacles(job, pool, with_names);
  if (estimate.verdict == Verdict::kHostKept) {
    const auto [cpus, ram] = job.spec->host;
    return kept_for_others(estimate,
                           ram == 0    ? "processors are"
                           : cpus == 0 ? "host memory is"
                                       : "processors and host memory are",
                           with_names);
  }
  const auto is_in_its_way = [&job](const Lease& lease) {
    return !lease.preemptible || job.spec->preemptible;
  };
  if (estimate.verdict == Verdict::kGpusLeased &&
      std::none_of(pool.leases.begin(), pool.leases.end(), is_in_its_way))
    return "the jobs ahead of it are taking the free GPUs";
  return obstacles(job, pool, with_names) + giving_way(job, estimate);
}

}  // namespace gl::daemon
