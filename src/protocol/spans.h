// What is on each GPU over time, for drawing a timeline.
#pragma once

#include <map>

#include "model/job.h"

namespace gl::protocol {

/// How far a timeline goes back, and ahead.
constexpr Duration kTimelineReach = std::chrono::hours(8 * 24);

enum class SpanKind { kEnded, kRunning, kPlanned, kBooking, kDrained, kFailed };
constexpr auto names_of(SpanKind /*unused*/) {
  return std::to_array<std::string_view>(
      {"ended", "running", "planned", "booking", "drained", "failed"});
}

/// A job, several jobs in a row, or a time out of service.
struct Span {
  SpanKind kind = SpanKind::kEnded;
  Duration from{};
  std::optional<Duration> to;  ///< Nothing if the GPU is still out of service.
  int jobs = 0;
  // These three are given where all of its jobs have the same.
  std::optional<JobId> job;
  std::optional<JobId> sweep;
  std::optional<UserId> uid;
  std::string user;
  bool shared = false;
  bool preemptible = false;
  bool no_limit = false;  ///< Its end is a guess.
  std::string reason;
};

using Spans = std::vector<Span>;
/// By the GPU's UUID.
using Lanes = std::map<std::string, Spans>;

/// Adds an ended or a planned job to the earlier ones of its GPU. Tasks of one sweep that follow
/// each other become one span, and so do jobs that are too short to see at their distance from
/// `now`. Any number of jobs thus makes few enough spans to draw.
void append_merged(Spans& spans, const Span& next, Duration now);

/// When a number of GPUs, or a MIG slice, is expected to be free for a user who has had none.
struct NextFree {
  int count = 0;
  std::string mig;
  std::optional<Duration> from;
  std::optional<Duration> until;      ///< If an earlier waiter or a booking needs them after that.
  std::optional<Duration> for_a_day;  ///< When they are first free for 24 hours.
  std::string reason;                 ///< Why there is no `from`.
};

struct Plan {
  Duration now{};
  Lanes lanes;
  std::vector<NextFree> next_free;
  size_t passed = 0;                  ///< How many queued jobs that user would go before.
  size_t unplanned = 0;               ///< How many queued jobs have no place in the plan.
  std::optional<Duration> queue_end;  ///< When the last of the others is expected to end.
};

struct Past {
  Lanes lanes;
};

}  // namespace gl::protocol
