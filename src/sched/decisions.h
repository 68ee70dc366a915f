// What the scheduler answers.
#pragma once

#include <map>
#include <optional>

#include "sched/pool.h"

namespace gl {

struct Start {
  JobId id = 0;
  std::vector<size_t> gpus;  ///< Positions in the pool, in lease order.

  bool operator==(const Start&) const = default;
};

/// A job that has been given its GPUs, and waits for filler to leave or for a staggered start.
struct DelayedStart : Start {
  Duration by{};
  std::vector<JobId> filler;  ///< These are to be preempted, unless they are ending already.

  bool operator==(const DelayedStart&) const = default;
};

/// Filler that must be preempted now, for a promise or a booking to be kept.
struct Preemption {
  JobId filler = 0;
  JobId waiter = 0;

  bool operator==(const Preemption&) const = default;
};

struct Decisions {
  std::vector<Start> starts;
  std::vector<DelayedStart> delayed;
  std::vector<Preemption> preemptions;

  JobId first = 0;  ///< The first waiter that GPUs are kept for, if any.
  /// When that waiter starts at the latest, if time limits tell.
  std::optional<Duration> first_starts_by;
  bool is_promised = false;
  std::vector<JobId> idle_for;       ///< The waiters for which a GPU idles now.
  std::vector<JobId> awaiting_host;  ///< Those whose turn it is, and that lack nothing else.

  /// The scheduler must be asked again then, even if nothing has happened.
  Duration review_at = kNever;

  bool operator==(const Decisions&) const = default;
};

enum class Verdict {
  kStart,
  kPreempting,       ///< It has its GPUs as soon as filler has left them.
  kStaggered,        ///< It has its GPUs, where another sharing job has only just started.
  kGpusLeased,       ///< Jobs hold GPUs that it needs.
  kBehind,           ///< Enough GPUs are free, but they are kept for an earlier waiter.
  kBooked,           ///< Enough GPUs are free, but it could run into a booking.
  kHostBooked,       ///< Jobs hold processors or host memory that it needs.
  kHostKept,         ///< Enough of those are free, but they are kept for an earlier waiter.
  kGpusUnavailable,  ///< It could not start even if every job ended.
  kOverLimit,        ///< Its owner may not hold that many more.
  kSuspended,
};

/// Why later jobs may pass a waiter.
enum class GivesWay {
  kNo,
  kToLongRunning,  ///< Jobs with no time limit were still running when its earmark ended.
  kForNow,         ///< Keeping GPUs idle for it does not pay yet.
};

/// Why one job waits, and until when.
struct WaitEstimate {
  JobId id = 0;
  Verdict verdict = Verdict::kGpusLeased;
  GivesWay gives_way = GivesWay::kNo;
  int place = 0;  ///< From 1; 0 if it is further back than was looked.
  /// For `kBehind`, `kBooked` and `kHostKept`: whom they are for, and from when.
  JobId blocker = 0;
  Duration blocked_from{};
  bool is_trial = false;  ///< No limit tells that the blocker will have its GPUs by then.

  std::optional<Duration> start;  ///< The likely one.
  Duration end{};
  GpuSet gpus;                      ///< The GPUs that it is expected to get.
  std::optional<Duration> promise;  ///< The latest start.
  bool yields_to_newcomer = false;  ///< A user who has had no GPU would go before it.
  bool rests_on_defaults = false;   ///< The promise counts on limits that nobody chose.
};

struct Review {
  Decisions decisions;
  std::vector<WaitEstimate> queue;       ///< In order.
  std::map<JobId, Duration> lease_ends;  ///< When the estimates take each running job to end.
  std::vector<Booking> bookings;         ///< With stand-ins for the GPUs that have failed.
};

/// What came of looking for a booking's GPUs.
struct BookingOffer {
  GpuSet gpus;                 ///< None if it could not be kept.
  size_t available = 0;        ///< How many it could have at that time.
  Duration earliest = kNever;  ///< When it could have them all.
  JobId waiter = 0;            ///< One for which GPUs are kept at that time.
};

}  // namespace gl
