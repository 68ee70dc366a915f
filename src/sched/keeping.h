// Whether it pays to keep GPUs idle for a wide job, when no time limit tells how long that takes.
#pragma once

#include "sched/run_times.h"

namespace gl {

using Leases = std::vector<const Lease*>;

/// What is at stake for the wide job, and for the others.
struct Stakes {
  Need need;  ///< On the GPUs that are in service.
  Duration waited{};
  Duration run{};  ///< How long it is likely to run.
  /// How many queued jobs could pass it. A sweep counts as one, and so do all of another user's
  /// jobs.
  size_t narrower = 0;
  double arrivals_per_ms = 0;
};

/// The time within which enough GPUs are likely enough to come free; nothing if there is none.
///
/// If its GPUs go to others, the wide job can expect to wait as long again as it has. So the gain
/// is its wait so far times the chance that the GPUs gather in time. The cost is the waiting that
/// the idle GPUs and its own run cause to the jobs that are queued and those that arrive meanwhile.
/// Keeping that is likely to succeed within `shortest` always pays.
std::optional<Duration> time_worth_keeping(const Stakes& stakes, const Leases& leases,
                                           const RunTimes& run_times, Duration now,
                                           Duration shortest);

}  // namespace gl
